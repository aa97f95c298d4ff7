"""The script in docs/daily.md, with its logs, runs and serving folder on S3."""

import json
import os
import re
import subprocess
import sys

import numpy as np

import normdnn_keras
from normdnn_keras import Client, LocalModel
from normdnn_keras.serving.engines import EmbeddedServer
from normdnn_keras.storage.files import files_in
from tests.serving.servers import wait_until
from tests.support import SMALL, as_options, on_day
from tests.wheels import ROOT

# The command, which is killed once it has written an object whose name matches $FATAL.
PROGRAM = f"""#!{sys.executable}
import os, re, sys
from normdnn_keras.__main__ import program
from normdnn_keras.storage.paths import StorePath
write = StorePath.write_bytes
def fatal(path, data):
    write(path, data)
    if re.search(os.environ["FATAL"], path.key):
        os.kill(os.getpid(), 9)
StorePath.write_bytes = fatal
sys.argv += {as_options(SMALL | {"train.epochs": 4})} * ("--label" in sys.argv)
sys.exit(program())
"""

KILLS = {
    0: ["data/shards/train", "checkpoints", "metrics.json", "export/[0-9]+/variables"],
    1: ["serving/[0-9]+/variables"],
    2: [],
}


def test_three_days_survive_a_kill_at_each_stage(bucket, tmp_path):
    root, text = bucket / "daily", (ROOT / "docs/daily.md").read_text()
    (tmp_path / "daily.sh").write_text(re.search(r"```bash\n(.*?)```", text, re.DOTALL)[1])
    (tmp_path / "normdnn").write_text(PROGRAM)
    (tmp_path / "normdnn").chmod(0o755)

    def daily(day, fatal="^$"):
        own = {"CTR_ROOT": str(root), "PATH": f"{tmp_path}:{os.environ['PATH']}", "FATAL": fatal}
        own |= {"TMPDIR": str(tmp_path)}
        command = ["bash", tmp_path / "daily.sh", str(day)]
        return subprocess.run(
            command, env=os.environ | own, capture_output=True, text=True, check=False
        )

    def published():
        return [run.rpartition("/")[2] for run in normdnn_keras.versions(root / "serving").values()]

    for day, kills in KILLS.items():
        (root / f"logs/{day}.csv").write_bytes(on_day(day, 12_000).to_csv(index=False).encode())
        for place in kills:
            killed = daily(day, place)
            assert killed.returncode == 137, killed.stderr
            assert ("Resuming from step" in killed.stderr) == (place == "metrics.json")
            assert len(published()) == day
        done = daily(day)
        assert done.returncode == 0, done.stderr
    assert published() == ["2", "1", "0"]
    assert "already published" in daily(1).stdout
    assert json.loads((root / "runs/2/run.json").read_text())["stages"]["data"]["warm_start"]
    assert not [name for name in files_in(root) if re.search("partial|scratch|lock|checkp", name)]
    assert len({name.partition("/")[0] for name in files_in(root / "serving")}) == 4

    rows = on_day(3, 20).drop(columns="click")
    before, live = (LocalModel(root / f"runs/{day}/export").predict(rows) for day in (1, 2))
    with EmbeddedServer(root / "serving") as server, Client(server.grpc_url) as client:
        np.testing.assert_allclose(client.predict(rows), live, atol=1e-6)
        normdnn_keras.rollback(root / "serving")
        wait_until(lambda: np.allclose(client.predict(rows), before, atol=1e-6))
