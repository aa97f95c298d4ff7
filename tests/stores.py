"""An object store in memory: flat names, whole writes, and no rename."""

import io
import time

import pyarrow as pa
from pyarrow import fs


class Killed(BaseException):
    """The process has died, so even its clean-up changes nothing."""


class Objects(fs.FileSystemHandler):
    """`left` counts the changes before a kill, and `failures` the requests that will fail."""

    def __init__(self):
        self.objects, self.left, self.failures = {}, float("inf"), 0

    def _request(self, changes=False):
        if self.failures:
            self.failures -= 1
            raise OSError("AWS Error NETWORK_CONNECTION")
        self.left -= changes
        if self.left < 0:
            raise Killed

    def _info(self, path):
        if path in self.objects:
            data, changed = self.objects[path]
            return fs.FileInfo(path, fs.FileType.File, size=len(data), mtime_ns=changed)
        return fs.FileInfo(
            path, fs.FileType.Directory if self._under(path) else fs.FileType.NotFound
        )

    def _under(self, path):
        return [name for name in list(self.objects) if name.startswith(f"{path}/")]

    def get_file_info(self, paths):
        self._request()
        return list(map(self._info, paths))

    def get_file_info_selector(self, selector):
        self._request()
        names, depth = self._under(selector.base_dir), selector.base_dir.count("/") + 2
        if not selector.recursive:
            names = {"/".join(name.split("/")[:depth]) for name in names}
        return [one for one in map(self._info, names) if one.type != fs.FileType.NotFound]

    def open_input_file(self, path):
        self._request()
        if path not in self.objects:
            raise FileNotFoundError(path)
        return pa.BufferReader(self.objects[path][0])

    def open_output_stream(self, path, metadata):
        self._request(changes=True)
        objects = self.objects

        class Upload(io.BytesIO):
            def close(self):
                if not self.closed:
                    objects[path] = self.getvalue(), time.time_ns()
                super().close()

        return pa.PythonFile(Upload(), "w")

    def copy_file(self, source, target):
        self._request(changes=True)
        self.objects[target] = self.objects[source][0], time.time_ns()

    def delete_file(self, path):
        if path in self.objects:
            self._request(changes=True)
            self.objects.pop(path, None)

    def delete_dir(self, path):
        for name in self._under(path):
            self.delete_file(name)

    def get_type_name(self):
        return "objects"

    def normalize_path(self, path):
        return path

    open_input_stream = open_input_file
    create_dir = delete_dir_contents = delete_root_dir_contents = move = open_append_stream = None
