"""A real MIT Kerberos KDC, and the settings that make Hadoop accept nothing else."""

import os
import shutil

import pytest

REALM = "EXAMPLE.COM"
USER = "alice"

_PATH = f"{os.environ['PATH']}:/usr/sbin"
_KRB5 = """[libdefaults]
default_realm = {realm}
default_ccache_name = FILE:{folder}/no-ticket
dns_lookup_kdc = false
dns_canonicalize_hostname = false
udp_preference_limit = 1
[realms]
{realm} = {{
    kdc = 127.0.0.1:88
    kdc_listen = 127.0.0.1:88
    kdc_tcp_listen = 127.0.0.1:88
    database_name = {folder}/principals
    key_stash_file = {folder}/master-key
}}
[logging]
kdc = STDERR
"""


class Realm:
    """Secures `hadoop`, whose daemons are yet to start. Its network must be a private one."""

    def __init__(self, hadoop):
        if not shutil.which("krb5kdc", path=_PATH):
            pytest.skip("Kerberos is not installed: see .ci/run")
        self._network = network = hadoop.network
        self.conf = network.folder / "krb5.conf"
        self.conf.write_text(_KRB5.format(realm=REALM, folder=network.folder))
        network.environment["KRB5_CONFIG"] = str(self.conf)
        tools = {"KRB5_KDC_PROFILE": self.conf, "PATH": _PATH}
        network.check("kdb5_util", "create", "-s", "-P", os.urandom(8).hex(), env=tools)
        for principal in (USER, "hdfs/localhost", "yarn/localhost", "HTTP/localhost"):
            network.check("kadmin.local", "addprinc", "-randkey", principal, env=tools)
            network.check(
                "kadmin.local", "ktadd", "-k", self.keytab(principal), principal, env=tools
            )
        network.serve("kdc", "krb5kdc", "-n", env=tools)
        network.wait_for_log("kdc", "commencing operation")
        self.java_option = f"-Djava.security.krb5.conf={self.conf}"
        hadoop.java_options.append(self.java_option)
        hadoop.superuser = self.log_in("hdfs/localhost")
        self._secure(hadoop)

    def keytab(self, principal):
        return self._network.folder / f"{principal.partition('/')[0]}.keytab"

    def log_in(self, principal):
        """The environment of a shell in which that principal has run kinit."""
        ticket = {"KRB5CCNAME": f"FILE:{self.keytab(principal).with_suffix('.ticket')}"}
        self._network.check("kinit", "-kt", self.keytab(principal), principal, env=ticket)
        return ticket

    def _secure(self, hadoop):
        def identity(name, principal_key, keytab_key):
            return {principal_key: f"{name}/localhost@{REALM}", keytab_key: self.keytab(name)}

        core = {"hadoop.security.authentication": "kerberos", "hadoop.rpc.protection": "privacy"}
        hadoop.configure("core", core)
        hdfs = {
            "dfs.block.access.token.enable": "true",
            "dfs.data.transfer.protection": "privacy",
            "dfs.encrypt.data.transfer.cipher.suites": "AES/CTR/NoPadding",
            "ignore.secure.ports.for.testing": "true",  # The status pages go without TLS.
        }
        web = "dfs.web.authentication.kerberos"
        hadoop.configure("hdfs", hdfs | identity("HTTP", f"{web}.principal", f"{web}.keytab"))
        for role in ("dfs.namenode", "dfs.datanode"):
            keys = f"{role}.kerberos.principal", f"{role}.keytab.file"
            hadoop.configure("hdfs", identity("hdfs", *keys))
        for role in ("yarn.resourcemanager", "yarn.nodemanager"):
            hadoop.configure("yarn", identity("yarn", f"{role}.principal", f"{role}.keytab"))
