"""Fails on the undocumented public names for which Doxygen has no warning.

These are concepts, friend functions, classes without members, and nested namespaces.

Usage: check_reference.py DOXYGEN_XML_DIRECTORY
"""

import sys
from collections.abc import Iterator
from pathlib import Path
from xml.etree import ElementTree


def list_public_names(compound: ElementTree.Element) -> Iterator[tuple[str, ElementTree.Element]]:
    name = compound.findtext("compoundname", "")
    is_file = compound.get("kind") in {"dir", "file"}
    if is_file or name.split("::")[0] != "runhook" or compound.get("prot") == "private":
        return
    yield name, compound
    for friend in compound.iterfind("sectiondef/memberdef[@kind='friend']"):
        # A friend class, or a function without a body, is documented at its own declaration.
        arguments = friend.findtext("argsstring", "")
        has_body = friend.find("location[@bodystart]") is not None
        if arguments and has_body and not arguments.endswith("=default"):
            yield friend.findtext("name", ""), friend


def has_description(element: ElementTree.Element) -> bool:
    return any(element.find(f"{kind}description/*") is not None for kind in ["brief", "detailed"])


def main(xml_directory: Path) -> int:
    names = [
        public_name
        for path in sorted(xml_directory.glob("*.xml"))
        for compound in ElementTree.parse(path).iterfind("compounddef")
        for public_name in list_public_names(compound)
    ]
    if not names:
        print(f"{xml_directory}: error: no public name was found; run docs/build_reference.sh")
        return 1
    undocumented_names = [
        (name, element) for name, element in names if not has_description(element)
    ]
    for name, element in undocumented_names:
        [location] = element.findall("location")
        position = f"include/{location.get('file')}:{location.get('line')}"
        print(f"{position}: error: {name} is not documented")
    return 1 if undocumented_names else 0


if __name__ == "__main__":
    sys.exit(main(Path(sys.argv[1])))
