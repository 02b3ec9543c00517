"""Hadoop's own daemons and tools, from jars that are fetched into build/ on first use."""

import shutil
import tempfile
from pathlib import Path
from urllib.request import urlopen

from tests.services.network import QUICK_JAVA, ROOT

VERSION = "3.5.0"
JARS = ROOT / "build" / f"hadoop-{VERSION}"

_MAVEN_CENTRAL = "https://repo.maven.apache.org/maven2"
_ARTIFACTS = [
    *(f"org.apache.hadoop:hadoop-client-{part}:{VERSION}" for part in ("api", "runtime")),
    f"org.apache.hadoop:hadoop-client-minicluster:{VERSION}",
    "ch.qos.reload4j:reload4j:1.2.22",
    "commons-logging:commons-logging:1.3.0",
    *(f"org.bouncycastle:{part}-jdk18on:1.82" for part in ("bcprov", "bcpkix", "bcutil")),
    "org.slf4j:slf4j-api:1.7.36",
    "org.slf4j:slf4j-reload4j:1.7.36",
]
_JAVA_OPTIONS = [
    *QUICK_JAVA.split(),
    "-Xmx512m",
    "-Djava.net.preferIPv4Stack=true",
    "--add-opens=java.base/java.lang=ALL-UNNAMED",
]
_LOG_SETTINGS = """log4j.rootLogger=INFO,console
log4j.appender.console=org.apache.log4j.ConsoleAppender
log4j.appender.console.target=System.err
log4j.appender.console.layout=org.apache.log4j.PatternLayout
log4j.appender.console.layout.ConversionPattern=%d{ABSOLUTE} %p %c{1}: %m%n
"""


def install():
    JARS.mkdir(parents=True, exist_ok=True)
    for group, name, version in (artifact.split(":") for artifact in _ARTIFACTS):
        jar = JARS / f"{name}-{version}.jar"
        if not jar.exists():
            url = "/".join([_MAVEN_CENTRAL, *group.split("."), name, version, jar.name])
            with tempfile.TemporaryDirectory(dir=JARS) as scratch:
                draft = Path(scratch, jar.name)
                with urlopen(url, timeout=300) as response:
                    draft.write_bytes(response.read())
                shutil.move(draft, jar)


class Hadoop:
    """One cluster's settings, which its daemons and its clients read from `conf`."""

    def __init__(self, network):
        install()
        self.network = network
        self.conf = network.folder / "hadoop-conf"
        self.conf.mkdir()
        self.java_options = list(_JAVA_OPTIONS)
        self.superuser = {"HADOOP_USER_NAME": "hdfs"}
        self._settings = {}
        self._logging = network.folder / "log4j.properties"
        self._logging.write_text(_LOG_SETTINGS)
        self.configure("core", {"hadoop.tmp.dir": network.folder / "data-${daemon}"})

    def configure(self, site, settings):
        """Add to core-, hdfs- or yarn-site.xml. In a value, `${daemon}` is the reader's name."""
        self._settings.setdefault(site, {}).update(settings)
        properties = "".join(
            f"<property><name>{name}</name><value>{value}</value></property>\n"
            for name, value in self._settings[site].items()
        )
        (self.conf / f"{site}-site.xml").write_text(f"<configuration>{properties}</configuration>")

    def setting(self, site, name):
        return self._settings[site][name]

    def command(self, program, *words, daemon="client"):
        """`program` is a class below org.apache.hadoop."""
        java = ["java", *self.java_options, f"-Dlog4j.configuration={self._logging.as_uri()}"]
        java += [f"-Ddaemon={daemon}", "-cp", f"{self.conf}:{JARS}/*"]
        return [*java, f"org.apache.hadoop.{program}", *words]

    def serve(self, daemon, program, *words, user):
        command = self.command(program, *words, daemon=daemon)
        self.network.serve(daemon, *command, env={"HADOOP_USER_NAME": user})

    def administer(self, program, *words):
        return self.network.check(*self.command(program, *words), env=self.superuser)


if __name__ == "__main__":
    install()
