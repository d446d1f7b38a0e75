"""No name survives, and everything that named the same thing still does."""

import gzip
import re

import pytest

from search.collect.anonymise import anonymised
from simcore.inputs.errors import InputError
from tests.support import schedfront

PRIVATE = "alice|bob|zoe|physics|smith|wheel|genome|/home|1234"


@pytest.fixture
def named(site):
    line = "/home/alice/bin/sbatch -J genome -A Physics -p batch,smith-gpu -q smith --reservation=alice_3 -d singleton"
    site.add_job(1, JobName="genome", Partition="smith-gpu", QOS="smith", Reservation="alice_3", SubmitLine=line)
    line = "srun -C a|b -w /home/zoe/hosts -D /home/zoe --exclusive genome.py"
    site.add_job(2, User="zoe", JobName="other", State="CANCELLED by 1234", Constraints="a|b", SubmitLine=line)
    site.add_job(3, 2, None, User="root", Account="root", JobName="genome", queue_reason="ask bob")
    site.write(
        "slurm.conf", 'Prolog=/home/bob/prolog # by bob\nInclude smith.conf\nDownNodes=n1 Reason="bob broke it"\n'
    )
    site.write("smith.conf", "PartitionName=smith-gpu AllowAccounts = smith,physics AllowGroups=wheel QOS=smith\n")
    site.write("gres.conf", "Name=gpu File=/dev/nvidia[0-3]\n")
    site.answers |= {
        "scontrol show config": "Prolog    = /home/bob/prolog\nSlurmUser = bob(1234)\nMailDomain = smith.org\n",
        "scontrol show nodes": "NodeName=n1\n   Owner=zoe(1234) MCS_label=physics\n   Partitions=batch,smith-gpu \n"
        "   Reason=told by\nzoe [bob@2025-03-02T00:00:00]\n   Comment=for alice\n\nNodeName=n2\n   AllocTRES=\n",
        "scontrol show partitions": "PartitionName=smith-gpu\n   AllowGroups=wheel DenyAccounts=physics QoS=smith\n",
        "scontrol show reservations": "ReservationName=alice_3\n   Users=-alice,-zoe Groups=(null) Accounts=smith\n",
        "sacctmgr show assoc": "Account|User|QOS|Def QOS\nphysics|alice|normal,smith|smith\n",
        "tree": "Account|User|ParentName\nroot||\nsmith||root\nphysics||smith\nphysics|alice|\n",
        "sacctmgr show qos": "Name|Preempt\nnormal|\nsmith|normal\nhigh|smith\n",
        "sacctmgr show reservation": "Cluster|Name\nhpc|alice_3\n",
        "sacctmgr show event": "NodeName|State|User|Reason\nn1|DRAIN|bob(1234)|alice | zoe\nand bob\n",
        "sshare": "Account|User|RawShares\nroot||\n smith||1\n  physics|alice|2\n",
    }
    return site


def test_no_name_survives(named):
    assert named.collect("--anonymise").code == 0
    assert {
        name: found for name, text in named.files().items() if (found := re.findall(PRIVATE, name + text, re.I))
    } == {}


def test_names_agree_between_files_and_keep_their_order(named):
    named.collect("--anonymise")
    files, (first, second, third) = named.files(), named.rows()
    assert [row["User"] for row in (first, third, second)] == ["person1", "root", "user3"]
    assert first["JobName"] == third["JobName"] == named.rows("squeue.psv")[0]["NAME"] != second["JobName"]
    assert (first["Account"], first["Partition"], first["QOS"]) == ("account1", "partition1", "qos1")
    assert files["sshare.psv"] == "Account|User|RawShares\nroot||\n team2||1\n  account1|person1|2\n"
    assert files["sacctmgr-qos.psv"] == "Name|Preempt\nnormal|\nqos1|normal\nhigh|qos1\n"
    assert files["sacctmgr-events.psv"].endswith("\nn1|DRAIN|person2|removed\n")
    assert files["scontrol-reservations.txt"] == (
        f"ReservationName={first['Reservation']}\n   Users=-person1,-user3 Groups=(null) Accounts=team2\n"
    )
    assert "Include file1\n" in files["slurm.conf"]
    assert files["file1"] == "PartitionName=partition1 AllowAccounts = team2,account1 AllowGroups=unit1 QOS=qos1\n"


def test_what_scheduling_needs_is_kept(named):
    named.collect("--anonymise")
    first, second, _ = named.rows()
    assert first["SubmitLine"] == (
        "sbatch --account=account1 --partition=batch,partition1 --qos=qos1 --reservation=reservation1 "
        "--dependency=singleton"
    )
    assert second["SubmitLine"] == "srun --constraint=a%7Cb --exclusive"
    assert (second["State"], second["Constraints"]) == ("CANCELLED", "a|b")
    assert named.files()["gres.conf"] == "Name=gpu File=/dev/nvidia[0-3]\n"
    assert named.files()["scontrol-nodes.txt"].endswith("   Comment=removed\n\nNodeName=n2\n   AllocTRES=\n")


def test_a_collected_folder_can_be_anonymised_afterwards(named, tmp_path):
    named.collect("--anonymise")
    expected = named.files()
    named.out = tmp_path / "plain"
    named.collect()
    (named.out / "notes.md").write_text("alice")
    (named.out / "sacct.psv.gz").write_bytes(gzip.compress((named.out / "sacct.psv").read_bytes()))
    (named.out / "sacct.psv").unlink()
    before = named.files()
    result = schedfront("collect", "--anonymise", "--from", named.out, "--out", tmp_path / "copy")
    assert "notes.md is left out" in result.err
    assert named.files(tmp_path / "copy") | {"collected.txt": ""} == expected | {"collected.txt": ""}
    assert named.files() == before


def test_many_names_keep_their_order_around_root():
    users = sorted(["root", *(letter + ending for letter in "abrsuz" for ending in ("", "1", "10", "2", "x"))])
    copies, _ = anonymised({"sshare.psv": "User\n" + "\n".join(users)})
    renamed = copies["sshare.psv"].split()[1:]
    assert renamed == sorted(set(renamed))
    assert set(renamed) & set(users) == {"root"}


def test_a_row_that_cannot_be_split_is_refused():
    with pytest.raises(InputError, match=r"sacct\.psv, line 2 has too few fields"):
        anonymised({"sacct.psv": "JobID|User|JobName\nalice\n"})


def test_slurms_own_words_are_not_names():
    conf = {"slurm.conf": "PartitionName=DEFAULT AllowAccounts=all AllowGroups=ALL\n"}
    assert anonymised(conf | {"sshare.psv": "Account\ndefault\n"})[0] == conf | {"sshare.psv": "Account\naccount1\n"}
