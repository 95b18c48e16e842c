"""Archive what a release of hepmill stores for `study/`, as `VERSION.tar.xz` beside this file.

Run it with that release's Python, in an empty directory, with `HEPMILL_HOME=./home`. The archive
holds that directory's path and the host name.
"""

import json
import shutil
import subprocess
import sys
import tarfile
from pathlib import Path

import hepmill

DIRECTORY = Path(__file__).resolve().parent
STORE = Path("home/store-v1")
STAGES_WITH_EXECUTABLES = ("compile", "survey", "refine")
SCORED_ROW_STEP = 20


def compute_scores(results):
    """Return, by method and fold, the scores of every `SCORED_ROW_STEP`-th row of the features."""
    (point,) = results.summary["points"]
    table = results.features()[::SCORED_ROW_STEP].assign(**results.summary["points"][point])
    columns = {name: table[name].to_numpy() for name in table}
    return {
        path.name: [
            model.score(columns).tolist() for model in results.classifier(point, path.name).folds
        ]
        for path in sorted(Path("results").glob("models/*/*"))
    }


def clear_owner(member):
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


if __name__ == "__main__":
    shutil.copytree(DIRECTORY / "study", "study", dirs_exist_ok=True)
    command = [sys.executable, "-Im", "hepmill", "run", "study", "--out", "results"]
    subprocess.run(command, check=True)
    Path("scores.json").write_text(json.dumps(compute_scores(hepmill.Results("results"))))
    for manifest in list(STORE.glob("tasks/*/*/manifest.json")):
        if json.loads(manifest.read_text())["stage"]["name"] in STAGES_WITH_EXECUTABLES:
            shutil.rmtree(manifest.parent)  # megabytes each, and no later stage needs them
    with tarfile.open(DIRECTORY / f"{hepmill.__version__}.tar.xz", "w:xz", preset=9) as archive:
        for path in (STORE, "home/runs", "results", "study", "scores.json"):
            archive.add(path, filter=clear_owner)
