import pytest
import yaml
from jsonschema import ValidationError

from tests.support import ROOT


def check(config):
    from ray.autoscaler._private.util import prepare_config, validate_config

    validate_config(prepare_config(config))


def test_it_meets_rays_schema_and_stops_no_one_elses_ray():
    config = yaml.safe_load((ROOT / "cluster.yaml").read_text())
    check(config)
    with pytest.raises(ValidationError):
        check(config | {"setup_comands": []})
    # Ray's schema checks neither of these.
    assert config["provider"].keys() == {"type", "head_ip", "worker_ips"}
    assert config["auth"]["ssh_user"]
    for command in config["head_start_ray_commands"] + config["worker_start_ray_commands"]:
        assert "ray stop" not in command
        assert "REPORT_URL=disabled://" in command
        assert "--node-ip-address" in command
