"""HDFS without a JVM."""

from hdfs_native.fsspec import HdfsFileSystem


class LiteralHdfs(HdfsFileSystem):
    """Takes paths as they are. The base class parses them as URLs, cutting at `#` and `?`."""

    @classmethod
    def _strip_protocol(cls, path: str) -> str:
        return path
