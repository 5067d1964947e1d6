"""The note on classes that a model never saw."""

from pathlib import Path

import pytest

from dimred_cli.columns.roles import table as read


@pytest.fixture
def people(dimred, write_csv, train):
    write_csv("people.csv", train, sex=["female", "male"] * 30, dose=[1, 2, 3] * 20)
    dimred("fit people.csv --method ppca --categorical sex,dose -o people.joblib")
    return Path("people.csv").read_text()


def unseen_notes(run):
    return [line for line in run.err.splitlines() if "never saw" in line]


@pytest.mark.parametrize("command", ["embed", "reconstruct", "evaluate"])
def test_one_note_names_each_column_and_its_first_example(dimred, people, monkeypatch, command):
    monkeypatch.setattr(read, "STREAM_SLAB", 1)
    rows = people.partition("\n")[2]
    text = people + rows.replace("female", "FEMALE") + rows * 3 + rows.replace("female,1", "F,9")
    (note,) = unseen_notes(dimred(f"{command} people.joblib", stdin=text))
    assert note.endswith("gaps, such as '9' in column 'dose', 'FEMALE' in column 'sex'")


def test_gaps_and_other_spellings_of_a_known_class_get_no_note(dimred, people):
    text = people.replace("female,1", "NA,1.0").replace("female,2", ",2").replace("female", " female ")
    assert not unseen_notes(dimred("embed people.joblib", stdin=text))
