import pytest

from hepmill.config.pilots import NO_PILOT, get_pilot_path, read_pilots
from hepmill.errors import InputError
from hepmill.store.store import Store
from hepmill.workflow.pilot_file import check_pilot_file, save_pilots
from tests.helpers.files import replace_in_file


def test_edited_pilot_survives_additions_and_requires_force(tmp_path):
    study_path = tmp_path / "study.toml"
    store = Store(tmp_path / "store")
    save_pilots(study_path, {"a": NO_PILOT}, replace=False, force=False)
    check_pilot_file(study_path, ["a"], store, force=False)

    replace_in_file(get_pilot_path(study_path), '"showers":1.0', '"showers":3.0')
    save_pilots(study_path, {"a": NO_PILOT, "b": NO_PILOT}, replace=False, force=False)
    with pytest.raises(InputError, match="--force"):
        check_pilot_file(study_path, ["a"], store, force=False)
    assert read_pilots(study_path).samples["a"].plan.showers == 3

    save_pilots(study_path, {"a": NO_PILOT}, replace=True, force=True)
    assert read_pilots(study_path).samples == {"a": NO_PILOT, "b": NO_PILOT}
