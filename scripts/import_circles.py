"""A contract for import-linter: no module imports itself, through any number of others.

Its own contract for circles compares whole packages, and two rooms of `storage` may use each other's modules.
"""

import networkx
from grimp import ImportGraph
from importlinter import Contract, ContractCheck, output


class NoCircles(Contract):
    def check(self, graph: ImportGraph, verbose: bool) -> ContractCheck:
        imports = networkx.DiGraph(
            {name: graph.find_modules_directly_imported_by(name) for name in graph.modules}
        )
        groups = (group for group in networkx.strongly_connected_components(imports) if len(group) > 1)
        circles = [[name for name, _ in networkx.find_cycle(imports.subgraph(group))] for group in groups]
        return ContractCheck(kept=not circles, metadata={"circles": circles})

    def render_broken_contract(self, check: ContractCheck) -> None:
        for circle in check.metadata["circles"]:
            output.print_error(" -> ".join([*circle, circle[0]]))
