"""A newcomer finds a built-in plugin from its name and kind."""

from recsys.engine.registry import Registry


def test_each_built_in_is_in_a_file_of_its_name_in_a_folder_of_its_kind():
    plugins = [each for found in Registry().plugins.values() for each in found]
    built_in = [each for each in plugins if each.distribution == "recsys-sidecar"]
    assert built_in
    for plugin in built_in:
        file = plugin.factory.name.replace("-", "_")
        assert plugin.factory.__module__ in [f"recsys_plugins.{k}s.{file}" for k in plugin.kinds]
