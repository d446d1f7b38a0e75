import kubernetes_validate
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
    assert config["auth"].keys() == {"ssh_user", "ssh_private_key"}
    for command in config["head_start_ray_commands"] + config["worker_start_ray_commands"]:
        assert "ray stop" not in command
        assert "REPORT_URL=disabled://" in command
        assert "--node-ip-address" in command


def test_the_pods_of_the_rayjob_meet_the_schema_of_kubernetes():
    cluster = yaml.safe_load((ROOT / "kuberay.yaml").read_text())["spec"]["rayClusterSpec"]

    def check_pod(template):
        pod = {"apiVersion": "v1", "kind": "PodTemplate", "template": template}
        kubernetes_validate.validate(pod, kubernetes_validate.latest_version(), strict=True)

    for group in (cluster["headGroupSpec"], *cluster["workerGroupSpecs"]):
        check_pod(group["template"])
        assert {"name": "RAY_USAGE_STATS_ENABLED", "value": "0"} in group["template"]["spec"]["containers"][0]["env"]
    with pytest.raises(kubernetes_validate.ValidationError):
        check_pod({"spec": group["template"]["spec"] | {"volume": []}})
