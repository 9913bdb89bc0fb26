"""FUSE mounts that behave as remote storage does. `mounts.py KIND STORAGE MOUNT` serves one.

While there is a file named "outage" beside the storage, what is written is refused when it is
closed.
"""

import errno
import importlib.util
import os
import re
import sys
import time
from pathlib import Path

STAT_KEYS = ("st_mode", "st_nlink", "st_size", "st_mtime", "st_uid", "st_gid")
UPLOAD_SECONDS = 0.03


def refuse(number=errno.EPERM):
    raise OSError(number, os.strerror(number))


def calling_process():
    thread = sys.modules["mfusepy"].fuse_get_context()[2]
    return re.search(r"Tgid:\s*(\d+)", Path(f"/proc/{thread}/status").read_text())[1]


class Mount:
    use_ns = False

    def __init__(self, storage):
        self.storage = Path(storage)
        # By path: what has been written, and not yet sent.
        self.unsent = {}

    def stored(self, path):
        return self.storage / path.lstrip("/")

    def getattr(self, path, handle=None):
        status = self.stored(path).lstat()
        return {key: getattr(status, key) for key in STAT_KEYS}

    def read(self, path, size, offset, handle):
        with self.stored(path).open("rb") as file:
            return os.pread(file.fileno(), size, offset)

    def take_unsent(self, path):
        content = self.unsent.pop(path)
        if (self.storage.parent / "outage").exists():
            refuse(errno.EIO)
        return content


class ObjectStore(Mount):
    """What Mountpoint for Amazon S3 allows by default, which is the least of such mounts.

    A new file is written once, from its start, and other mounts see it after it is closed. Nothing
    can be changed, renamed, linked or removed, and two mounts can both create one file.
    """

    def __init__(self, storage):
        super().__init__(storage)
        # Other mounts see a directory once it holds a file.
        self.directories = set()
        self.creators = {}

    def getattr(self, path, handle=None):
        if (content := self.unsent.get(path)) is not None:
            return {"st_mode": 0o100644, "st_nlink": 1, "st_size": len(content)}
        if path in self.directories:
            return {"st_mode": 0o40755, "st_nlink": 2}
        status = super().getattr(path)
        return status | {"st_mtime": int(status["st_mtime"]), "st_nlink": 1}

    def readdir(self, path, handle):
        own = [Path(each) for each in [*self.unsent, *self.directories]]
        names = {each.name for each in own if each.parent == Path(path)}
        return sorted(names | {each.name for each in self.stored(path).glob("*")})

    def mkdir(self, path, mode):
        self.directories.add(path)

    def create(self, path, mode, flags=None):
        self.unsent[path] = bytearray()
        self.creators[path] = calling_process()
        return 1

    def open(self, path, flags):
        return refuse() if flags & os.O_ACCMODE != os.O_RDONLY or path in self.unsent else 0

    def write(self, path, data, offset, handle):
        if path not in self.unsent or offset != len(self.unsent[path]):
            refuse()
        self.unsent[path] += data
        return len(data)

    def flush(self, path, handle):
        # A child that has inherited the descriptor does not end the upload.
        if handle and self.unsent.get(path) and self.creators[path] == calling_process():
            self.release(path, handle)

    def release(self, path, handle):
        if not handle or path not in self.unsent:
            return
        time.sleep(UPLOAD_SECONDS)
        upload = self.storage.parent / f"upload-{os.getpid()}-{abs(hash(path))}"
        upload.write_bytes(self.unsent[path])
        if (self.storage.parent / "outage").exists():
            self.take_unsent(path)
        self.stored(path).parent.mkdir(parents=True, exist_ok=True)
        upload.rename(self.stored(path))
        del self.unsent[path]

    def unlink(self, *arguments):
        refuse()

    rmdir = rename = link = symlink = chmod = chown = truncate = unlink


class DeletingObjectStore(ObjectStore):
    def unlink(self, path):
        self.stored(path).unlink()


class WriteBack(Mount):
    """A whole file system that, as NFS does, sends what is written when the file is closed."""

    def readdir(self, path, handle):
        return os.listdir(self.stored(path))

    def mkdir(self, path, mode):
        self.stored(path).mkdir(mode)

    def create(self, path, mode, flags=None):
        self.stored(path).touch(mode)
        return 0

    def open(self, path, flags):
        return int(flags & os.O_ACCMODE == os.O_RDONLY)

    def write(self, path, data, offset, handle):
        self.unsent.setdefault(path, []).append((data, offset))
        return len(data)

    def flush(self, path, handle):
        if not handle and path in self.unsent:
            with self.stored(path).open("r+b") as file:
                for data, offset in self.take_unsent(path):
                    os.pwrite(file.fileno(), data, offset)

    def truncate(self, path, size, handle=None):
        os.truncate(self.stored(path), size)

    def chmod(self, path, mode):
        self.stored(path).chmod(mode)

    def chown(self, path, user, group):
        os.chown(self.stored(path), user, group)

    def link(self, new, old):
        self.stored(new).hardlink_to(self.stored(old))

    def rename(self, old, new):
        self.stored(old).rename(self.stored(new))

    def unlink(self, path):
        self.stored(path).unlink()

    def rmdir(self, path):
        self.stored(path).rmdir()


def start_node(bench, kind):
    """A command prefix for a node with its own /dev/shm and its own mount of the storage.

    The bench's recording is then the storage's own view of `bench.mounted`.
    """
    import pytest

    from harness import eventually, execute

    binding = importlib.util.find_spec("mfusepy")
    if not binding or not os.access("/dev/fuse", os.R_OK | os.W_OK) or os.geteuid() != 0:
        pytest.skip("needs root, mfusepy and /dev/fuse")
    if execute("unshare", "--mount", "true").returncode != 0:
        pytest.skip("needs mount namespaces")
    storage, mount = bench.directory / "storage", bench.directory / "mount"
    storage.mkdir(exist_ok=True)
    mount.mkdir(exist_ok=True)
    bench.recording, bench.mounted = storage / "recording", mount / "recording"
    steps = 'mount -t tmpfs -o size=2g none /dev/shm && exec "$@"'
    server = [sys.executable, __file__, kind.__name__, storage, mount]
    process = bench.spawn(
        ["unshare", "--mount", "sh", "-c", steps, "-", *server],
        env={"PYTHONPATH": Path(binding.origin).parent},
    )
    mounts = Path(f"/proc/{process.pid}/mounts")
    eventually(lambda: process.poll() is not None or str(mount) in mounts.read_text())
    assert process.poll() is None, process.errors()
    return ["nsenter", "--mount", f"--target={process.pid}", "env", "-C", bench.directory]


if __name__ == "__main__":
    import mfusepy

    no_cache = {"attr_timeout": 0, "entry_timeout": 0, "direct_io": True, "hard_remove": True}
    mfusepy.FUSE(globals()[sys.argv[1]](sys.argv[2]), sys.argv[3], foreground=True, **no_cache)
