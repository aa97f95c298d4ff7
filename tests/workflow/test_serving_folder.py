import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from itertools import count

import pytest

from normdnn_keras import NormDNNError, rollback
from normdnn_keras.serving.registry.exports import Export
from normdnn_keras.serving.registry.serving_folder import ServingFolder
from normdnn_keras.serving.registry.versions import list_versions

FILES = ("saved_model.pb", "variables/variables.index", "assets.extra/schema.json")

# Each step of a command is tried in a child that ends as a killed one does, with no clean-up.
KILLED = """
import os, shutil, sys
from itertools import count
from pathlib import Path
from normdnn_keras.serving.registry.exports import Export
from normdnn_keras.serving.registry.serving_folder import ServingFolder, rollback

work, command = Path(sys.argv[1]), sys.argv[2]
for last in count():
    folder = ServingFolder(shutil.copytree(work / "serving", work / f"killed-{last}"))
    if not os.fork():
        steps = count()
        def hook(event, _):
            changes = ("os.rename", "os.remove", "os.rmdir", "os.mkdir", "shutil.copyfile")
            if event in changes and next(steps) == last:
                os._exit(9)
        sys.addaudithook(hook)
        if command == "publish":
            with folder.locked():
                folder.publish(Export(work / "new"), {})
                folder.prune(2)
        else:
            rollback(folder.path, to=int(command))
        os._exit(0)
    if os.waitstatus_to_exitcode(os.wait()[1]) != 9:
        break
"""


def write_version(folder, name):
    for file in FILES:
        (folder / file).parent.mkdir(parents=True, exist_ok=True)
        (folder / file).write_text(name)
    return Export(folder)


def publish(serving, *names, keep=9):
    folder = ServingFolder(serving)
    for name in names:
        with folder.locked():
            folder.publish(write_version(serving.parent / "exports" / name, name), {})
            folder.prune(keep)


def served(serving):
    """The names of the versions that a server sees, newest first. Each has to be whole."""
    names = [{(v / file).read_text() for file in FILES} for v in list_versions(serving).values()]
    return [name for (name,) in names]


@pytest.fixture
def serving(tmp_path):
    publish(tmp_path / "serving", "a", "b", "c")
    return tmp_path / "serving"


def test_a_rollback_is_one_step_however_often_it_is_run(serving, caplog):
    with ThreadPoolExecutor(4) as pool:
        results = set(pool.map(rollback, [serving] * 4))
    assert served(serving) == ["b", "a"]
    assert results == {ServingFolder(serving).live()}
    assert "already rolled back" in caplog.text

    rollback(serving, to=min(list_versions(serving)))
    assert served(serving) == ["a"]


def test_a_number_is_never_used_twice_and_a_withdrawn_version_never_returns(serving):
    withdrawn = max(list_versions(serving))
    rollback(serving)
    publish(serving, "d")
    assert max(list_versions(serving)) > withdrawn
    rollback(serving)
    assert served(serving) == ["b", "a"]


def test_a_rollback_never_leaves_nothing_or_a_broken_version(serving, tmp_path):
    _, before, _ = list_versions(serving).values()
    with pytest.raises(NormDNNError, match="has no version 5"):
        rollback(serving, to=5)
    (before / FILES[1]).unlink()
    with pytest.raises(NormDNNError, match=r"has no variables/variables\.index"):
        rollback(serving)
    assert len(list_versions(serving)) == 3

    publish(tmp_path / "single", "a")
    with pytest.raises(NormDNNError, match="no version before"):
        rollback(tmp_path / "single")
    with pytest.raises(NormDNNError, match="holds no model versions"):
        rollback(tmp_path / "absent")
    assert not (tmp_path / "absent").exists()


def test_pruning_deletes_only_what_was_published(serving):
    write_version(serving / "1", "the user's")
    shutil.copytree(list_versions(serving)[max(list_versions(serving))], serving / "2")
    (serving / "notes.txt").write_text("mine")
    publish(serving, "d", keep=2)
    assert served(serving) == ["d", "c", "c", "the user's"]
    assert (serving / "notes.txt").read_text() == "mine"


def test_publishers_at_once_each_add_a_whole_version(serving):
    with ThreadPoolExecutor(4) as pool:
        list(pool.map(lambda name: publish(serving, name), "defg"))
    assert sorted(served(serving)) == list("abcdefg")


def killed_at_every_step(serving, command):
    subprocess.run([sys.executable, "-c", KILLED, serving.parent, str(command)], check=True)
    for step in count():
        if not (folder := serving.parent / f"killed-{step}").exists():
            return
        yield folder


def test_a_killed_publisher_leaves_the_old_or_the_new_version_live(serving):
    write_version(serving.parent / "new", "new")
    live = set()
    for folder in killed_at_every_step(serving, "publish"):
        live.add(served(folder)[0])
        publish(folder, "next", keep=2)
        assert served(folder) in (["next", "new"], ["next", "c"])
        assert not list(folder.glob("*partial*"))
    assert live == {"c", "new"}


def test_a_killed_rollback_never_serves_a_version_in_between(serving):
    oldest, live = min(list_versions(serving)), set()
    for folder in killed_at_every_step(serving, oldest):
        live.add(served(folder)[0])
        rollback(folder, to=oldest)
        assert served(folder) == ["a"]
    assert live == {"c", "a"}


def test_rollback_needs_no_tensorflow(serving):
    code = (
        "import sys; from normdnn_keras.cli import main;"
        f"sys.exit(main(['rollback', {str(serving)!r}]) or 'tensorflow' in sys.modules)"
    )
    subprocess.run([sys.executable, "-c", code], check=True)
    assert served(serving) == ["b", "a"]
