import os
import threading

import pytest

from turnloom._output.folder import Folder

pytestmark = pytest.mark.skipif(not hasattr(os, "posix_fadvise"), reason="this system takes no advice")


@pytest.mark.parametrize("disk", ["slow", "refusing"])
def test_no_disk_holds_up_or_fails_the_writer(disk, tmp_path, monkeypatch):
    asked, written, advisers = threading.Event(), threading.Event(), []

    def advise(descriptor, *rest):
        advisers.append((threading.current_thread(), os.fstat(descriptor).st_ino))
        asked.set()
        if disk == "refusing":
            raise OSError("not supported")
        written.wait(60)

    monkeypatch.setattr(os, "posix_fadvise", advise)
    with Folder(tmp_path).create("shard") as sink:
        sink.write(b"first")
        assert asked.wait(60)
        sink.write(b" second")
    thread, inode = advisers[0]
    assert thread.is_alive() or disk == "refusing"
    written.set()
    thread.join(60)
    assert not thread.is_alive()
    assert ((tmp_path / "shard").read_bytes(), (tmp_path / "shard").stat().st_ino) == (b"first second", inode)
