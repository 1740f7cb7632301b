"""A throwaway certificate authority."""

import trustme

from toolsift.network import Tls


class Authority:
    def __init__(self, folder):
        folder.mkdir(exist_ok=True)
        self._folder, self._authority = folder, trustme.CA()
        self.ca = folder / "ca.pem"
        self._authority.cert_pem.write_to_path(self.ca)

    def issue(self, name, ca=None):
        """A certificate for 127.0.0.1 that trusts `ca`."""
        issued = self._authority.issue_cert("127.0.0.1")
        cert, key = self._folder / f"{name}.pem", self._folder / f"{name}.key"
        issued.cert_chain_pems[0].write_to_path(cert)
        issued.private_key_pem.write_to_path(key)
        return Tls(cert, key, ca)
