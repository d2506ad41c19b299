import os

# Set before `datasets` is imported, and inherited by the commands that tests start.
os.environ["HF_UPDATE_DOWNLOAD_COUNTS"] = "0"
os.environ["HF_HUB_DISABLE_TELEMETRY"] = "1"
os.environ["OMP_NUM_THREADS"] = "1"  # the tests run side by side
os.environ["TF_CPP_MIN_LOG_LEVEL"] = "3"
os.environ.pop("PYTHONDONTWRITEBYTECODE", None)  # or each command would compile all of turnloom again

import gc
import importlib.util
import sys
from pathlib import Path
from types import SimpleNamespace

import datasets
import fsspec
import pytest
from hypothesis import HealthCheck, settings

from support import TOY_VOCABULARY

settings.register_profile("seeded", derandomize=True, deadline=None, database=None, suppress_health_check=HealthCheck)
settings.load_profile("seeded")
datasets.disable_progress_bars()
gc.set_threshold(20_000)  # as the command does


@pytest.fixture(scope="session", autouse=True)
def _own_cache(tmp_path_factory):
    folder = tmp_path_factory.mktemp("cache")
    datasets.config.HF_DATASETS_CACHE = os.environ["HF_DATASETS_CACHE"] = str(folder)


@pytest.fixture(scope="module", autouse=True)
def _short_collections():
    """accelerate collects garbage several times in every run of a trainer, and would walk all imported modules."""
    gc.collect()
    gc.freeze()


@pytest.fixture(autouse=True)
def _short_waits(monkeypatch):
    monkeypatch.setattr("turnloom._io.network.FIRST_WAIT_SECONDS", 0.001)


@pytest.fixture(scope="session")
def shared():
    """The folder of real corpora, originals and expected arrays. CI must have it."""
    folder = Path(os.environ.get("TURNLOOM_SHARED", Path(__file__).parents[2] / "shared")).resolve()
    if not (folder / "originals").is_dir():
        (pytest.fail if os.environ.get("CI") else pytest.skip)(f"no reference data at {folder}; set TURNLOOM_SHARED")
    return folder


@pytest.fixture(scope="session")
def toy(tmp_path_factory):
    """The path of a vocab.txt: [PAD] 0, [UNK] 1, [CLS] 2, [SEP] 3, [MASK] 4, then a 10, b 11 ... z 35."""
    path = tmp_path_factory.mktemp("toy") / "vocab.txt"
    path.write_text("\n".join(TOY_VOCABULARY) + "\n")
    return str(path)


@pytest.fixture(scope="session")
def s3():
    from moto.server import ThreadedMotoServer

    from turnloom._samples import sample_folder

    server = ThreadedMotoServer("127.0.0.1", 0, verbose=False)
    server.start()
    address = f"http://127.0.0.1:{server.get_host_and_port()[1]}"
    options = {"endpoint_url": address, "key": "test", "secret": "test", "client_kwargs": {"region_name": "eu-west-1"}}
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("AWS_EC2_METADATA_DISABLED", "true")
        patch.setitem(fsspec.config.conf, "s3", options)  # as FSSPEC_S3 does for the command
        fs = fsspec.filesystem("s3", use_listings_cache=False)
        fs.mkdir("bucket")
        fs.put(str(sample_folder("ubuntu-irc")), "bucket/in", recursive=True)
        yield fs
    server.stop()


@pytest.fixture
def cli(capsys):
    """Runs the command in this process, and returns its status and output."""
    from turnloom._cli.main import main

    def run(*args):
        capsys.readouterr()
        status = main([str(arg) for arg in args])
        out, err = capsys.readouterr()
        return SimpleNamespace(status=status, out=out, err=err)

    return run


@pytest.fixture
def original(shared):
    """Runs the original scripts in this process, and afterwards takes their stand-in modules away again."""
    spec = importlib.util.spec_from_file_location("run_original", shared / "tools/run_original.py")
    runner = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(runner)
    sys.dont_write_bytecode = False  # which the runner sets for the whole process
    replaced, load = {}, runner.load

    def load_with(name, **stand_ins):
        replaced.update({module: replaced.get(module, sys.modules.get(module)) for module in stand_ins})
        return load(name, **stand_ins)

    def run(job, source, output, **arguments):
        getattr(runner, job)(SimpleNamespace(input=str(source), output=str(output), **arguments))()

    runner.load = load_with
    yield SimpleNamespace(run=run, load=load_with)
    for name, module in replaced.items():
        sys.modules.pop(name)
        sys.modules.update({name: module} if module else {})
