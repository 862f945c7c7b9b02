"""import-linter keeps the packages in layers. This looks inside them, module by module."""

from graphlib import TopologicalSorter

import grimp


def test_no_module_imports_itself_by_way_of_others():
    """An import inside a function, or for types alone, counts too."""
    graph = grimp.build_graph("leaseproof", "leaseproof_fuzz", "leaseproof_engines", cache_dir=None)
    imports = {module: graph.find_modules_directly_imported_by(module) for module in graph.modules}
    order = list(TopologicalSorter(imports).static_order())  # a `CycleError` names the modules
    assert order.index("leaseproof_fuzz.runner") < order.index("leaseproof.commands.check")
