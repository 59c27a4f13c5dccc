"""Patch Ray and Dask to read NODE_ADDRESS instead of detecting it with a socket to a public DNS server."""

import os
import sys
from importlib.machinery import PathFinder

ADDRESS_FUNCTIONS = {"ray._private.services": "node_ip_address_from_perspective", "distributed.utils": "_get_ip"}


class AddressPatcher:
    def find_spec(self, name, path, target=None):
        if name not in ADDRESS_FUNCTIONS:
            return None
        spec = PathFinder.find_spec(name, path)
        execute = spec.loader.exec_module

        def execute_and_patch(module):
            execute(module)
            assert hasattr(module, ADDRESS_FUNCTIONS[name])
            setattr(module, ADDRESS_FUNCTIONS[name], lambda *_, **__: os.environ["NODE_ADDRESS"])

        spec.loader.exec_module = execute_and_patch
        return spec


sys.meta_path.insert(0, AddressPatcher())
