import os

import pytest

from support import frame

# No client may look for credentials or settings outside this machine.
os.environ.update(
    AWS_ACCESS_KEY_ID="dummy",
    AWS_SECRET_ACCESS_KEY="dummy",
    AWS_DEFAULT_REGION="us-east-1",
    AWS_EC2_METADATA_DISABLED="true",
    NO_GCE_CHECK="true",
    SPARK_LOCAL_IP="127.0.0.1",
    TF_CPP_MIN_LOG_LEVEL="3",
)


@pytest.fixture
def put(tmp_path):
    """Writes bytes under a name in the test's directory."""

    def write(content, name="data.tfrecord"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content)
        return path

    return write


@pytest.fixture
def file_of(put):
    return lambda *records, name="data.tfrecord": put(frame(*records), name)
