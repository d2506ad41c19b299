"""The card of a Hub repository, with one of our outputs added. All else stays as its owners wrote it."""

from collections.abc import Collection
from typing import Any

from huggingface_hub import DatasetCard

from turnloom._output import card
from turnloom._output.hub_configs import Config, formats_of, plain_config
from turnloom._output.manifest import Manifest
from turnloom.errors import SettingsError


def merged_card(text: str, name: str, manifest: Manifest, files: Collection[str]) -> str:
    """With the entry and the section of the config `name` replaced. `files` are those that the repository has."""
    merged = DatasetCard(text or "---\n\n---\n")
    metadata = merged.data
    # A schema or row count left by `push_to_hub` would make the new shards fail to load.
    schemas = [info for info in _as_list(metadata.get("dataset_info")) if info.get("config_name", "default") != name]
    ours = card.licence_entry(manifest)
    licences = list(dict.fromkeys([*_as_list(metadata.get("license")), *_as_list(ours.get("license"))]))
    updates = {
        "license": licences[0] if len(licences) == 1 else licences,
        "license_name": metadata.get("license_name") or ours.get("license_name"),
        "tags": list(dict.fromkeys([*_as_list(metadata.get("tags")), "turnloom"])),
        "configs": _merged_configs(_as_list(metadata.get("configs")), name, manifest, files, text),
        "dataset_info": schemas,
    }
    for key, value in updates.items():
        metadata[key] = value or None

    opening, closing = f"{_opening(name)}\n", f"<!-- end of {name} -->\n"
    before, _, rest = merged.text.partition(opening)
    section = f"{opening}{card.body(manifest)}\nThese files are in the folder `{name}`.\n{closing}"
    gap = "\n" if before and not rest else ""
    merged.text = before + gap + section + rest.partition(closing)[2]
    return str(merged)


def _merged_configs(
    listed: list[Config], name: str, manifest: Manifest, files: Collection[str], text: str
) -> list[Config]:
    """Whatever stock `load_dataset(repo)` gave before, it gives afterwards."""
    configs = {config["config_name"]: config for config in listed}
    owners = [path for path in files if _opening(path.partition("/")[0]) not in text]
    if not configs and (plain := plain_config(owners, text)):
        if name == "default":
            raise SettingsError("The repository's own files are its config default. Choose another --config-name.")
        configs["default"] = plain
    if len(configs) == 1 and name not in configs and "default" not in configs:  # the default, by being alone
        configs = {other: config | {"default": True} for other, config in configs.items()}
    is_default = configs[name].get("default") if name in configs else not configs
    entry = card.config_entry(manifest, name, f"{name}/")
    if entry is None:
        return [config for other, config in configs.items() if other != name]
    found = formats_of([config for other, config in configs.items() if other != name], files)
    if clash := found - {manifest["format"]}:
        rebuild = f"Build with --format {min(clash)}, or push" if found in ({"parquet"}, {"arrow"}) else "Push"
        raise SettingsError(
            f"The repository's other data is in {min(clash)} files, and `datasets` reads a repository in one format. "
            f"{rebuild} to another repository."
        )
    return list((configs | {name: entry | ({"default": True} if is_default else {})}).values())


def _opening(name: str) -> str:
    return f"<!-- turnloom: {name} -->"


def _as_list(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [] if value is None else [value]
