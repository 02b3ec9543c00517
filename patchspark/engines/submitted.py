"""What differs in a driver that spark-submit started."""

import io
import os
import sys
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, suppress
from typing import Any

from patchspark.options.engine import EngineOptions

_PORT, _SECRET = "PYSPARK_GATEWAY_PORT", "PYSPARK_GATEWAY_SECRET"


def is_submitted() -> bool:
    return _PORT in os.environ


@contextmanager
def submitted_driver() -> Iterator[None]:
    """Surrounds the whole of a program. It does nothing unless spark-submit started that."""
    if not is_submitted():
        yield
        return
    from py4j.java_gateway import GatewayParameters, JavaGateway

    from patchspark.engines.session import spark_session

    address = GatewayParameters(port=int(os.environ[_PORT]), auth_token=os.environ[_SECRET])
    system = JavaGateway(gateway_parameters=address).jvm.System
    _use_keytab(system.getProperty("spark.kerberos.keytab"))
    with ExitStack() as stack:
        # spark-submit pours Python's standard error into standard output, where the summary goes.
        stack.enter_context(redirect_stderr(_JavaStream(system.err)))
        if system.getProperty("spark.submit.deployMode") == "cluster":
            # YARN fails a driver that starts Spark late or never, as one with nothing to do would.
            stack.enter_context(spark_session(EngineOptions(), submitted=True))
        yield


def _use_keytab(keytab: str | None) -> None:
    """`--keytab` logs in only the JVM. With these, this process gets a ticket of its own."""
    if keytab and os.path.isfile(keytab):
        os.environ["KRB5_CLIENT_KTNAME"] = os.path.abspath(keytab)
        os.environ["KRB5CCNAME"] = "MEMORY:patchspark"


class _JavaStream(io.TextIOWrapper):
    def __init__(self, stream: Any) -> None:
        super().__init__(io.FileIO(sys.stderr.fileno(), "w", closefd=False))
        self._stream = stream

    def write(self, text: str) -> int:
        from py4j.protocol import Py4JError

        content = text.encode(errors="backslashreplace")
        # If the JVM has gone, so has the reader of this process's own streams.
        with suppress(Py4JError, OSError):
            self._stream.write(content, 0, len(content))
        return len(text)
