import os
import secrets
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from colavision.inputs.content import identify
from colavision.records import Picture

# Never join a cluster that someone else started, or take in their settings.
os.environ |= {
    "RAY_ADDRESS": "local",
    "RAY_worker_niceness": "0",
    "RAY_USAGE_STATS_ENABLED": "0",
    "AWS_EC2_METADATA_DISABLED": "true",
}
os.environ["PYTHONPATH"] = os.pathsep.join(filter(None, [str(Path(__file__).parent), os.environ.get("PYTHONPATH")]))
os.environ["PATH"] = os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]])
os.environ.pop("COLAVISION_CONFIG", None)


if "PYTEST_XDIST_WORKER" in os.environ:
    os.environ["OMP_WAIT_POLICY"] = "PASSIVE"  # spinning threads would starve the other worker


def pytest_collection_modifyitems(items):
    """Files that start Ray go first, so that no worker is left with a long one at the end."""
    slow = {item.path for item in items if item.get_closest_marker("ray")}
    items.sort(key=lambda item: item.path not in slow)


def pytest_runtest_setup(item):
    if item.get_closest_marker("gpu") and not pytest.importorskip("torch").cuda.is_available():
        pytest.skip("needs a CUDA card")


@pytest.fixture(autouse=True)
def _own_cache(tmp_path_factory, monkeypatch):
    monkeypatch.setenv("COLAVISION_CACHE", str(tmp_path_factory.mktemp("clues")))


@pytest.fixture(scope="session")
def shared():
    folder = Path(__file__).resolve().parents[2] / "shared"
    if not (folder / "data").is_dir():
        pytest.skip("needs the labelled data in ../shared/data")
    return folder


@pytest.fixture(scope="session")
def photos(tmp_path_factory):
    folder = tmp_path_factory.mktemp("photos")
    for seed in range(6):
        patches = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), dtype=np.uint8)
        Image.fromarray(patches).resize((48 + 8 * seed, 40), Image.Resampling.NEAREST).save(folder / f"{seed}.png")
    return [identify(Picture(str(folder / f"{seed}.png"))) for seed in range(6)]


@pytest.fixture(scope="session")
def local_ray():
    import ray

    from actors.cluster import connect

    connect(num_cpus=2, num_gpus=0)
    yield
    ray.shutdown()


@pytest.fixture(scope="session")
def ray_env(tmp_path_factory):
    """The environment for a subprocess that starts its own Ray: on loopback, with its own home and token."""
    home = tmp_path_factory.mktemp("home")
    # Without this file, Ray's dashboard asks the clouds' metadata services where it is.
    (home / "ray_bootstrap_config.yaml").write_text("cluster_name: local\n")
    (home / "token").write_text(secrets.token_hex(16))
    return os.environ | {
        "HOME": str(home),
        "XDG_CACHE_HOME": os.environ.get("XDG_CACHE_HOME", str(Path.home() / ".cache")),
        "RAY_AUTH_TOKEN_PATH": str(home / "token"),
        "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    }


@pytest.fixture
def bucket():
    """The bucket s3://runs on a server on loopback, and the environment that reaches it."""
    import s3fs
    from moto.server import ThreadedMotoServer

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    endpoint = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    store = s3fs.S3FileSystem(key="test", secret="test", endpoint_url=endpoint, use_listings_cache=False)
    store.mkdirs("runs", exist_ok=True)
    keys = {"AWS_ACCESS_KEY_ID": "test", "AWS_SECRET_ACCESS_KEY": "test", "AWS_DEFAULT_REGION": "us-east-1"}
    yield store, keys | {"AWS_ENDPOINT_URL": endpoint}
    store.rm("runs", recursive=True)
    server.stop()
