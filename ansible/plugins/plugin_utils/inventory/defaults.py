"""Finds kubespray's role kubespray_defaults on the controller."""

from __future__ import annotations

from pathlib import Path

from ansible import constants
from ansible.errors import AnsibleActionFail
from ansible.utils.collection_loader import AnsibleCollectionConfig

from ..values import flag

_ROLE = "kubespray_defaults"
_COLLECTION = "kubernetes_sigs.kubespray"


def find(checkout: object) -> str:
    """Return a name for include_role. The checkout is a directory, or True to look in the usual places."""
    if not flag(checkout):
        role = Path(str(checkout)).expanduser().resolve() / "roles" / _ROLE
        if not role.is_dir():
            raise AnsibleActionFail(
                f"kube_netprep_kubespray must name a kubespray checkout, but {role} does not exist."
            )
        return str(role)
    for directory in [*constants.DEFAULT_ROLES_PATH, "roles"]:
        if (role := Path(directory).resolve() / _ROLE).is_dir():
            return str(role)
    for directory in AnsibleCollectionConfig.collection_paths:
        if Path(directory, "ansible_collections", *_COLLECTION.split("."), "roles", _ROLE).is_dir():
            return f"{_COLLECTION}.{_ROLE}"
    raise AnsibleActionFail(
        f"kubespray's role {_ROLE} was not found on the roles path, in ./roles or in the collection {_COLLECTION}. "
        "Fix: run from kubespray's checkout, or name that directory with -e kube_netprep_kubespray=DIRECTORY."
    )
