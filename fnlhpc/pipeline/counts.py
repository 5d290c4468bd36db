"""How many simulations of each kind a run wants, and whether they are enough."""

from fnlhpc.cluster.resources import Resources, estimate_resources
from fnlhpc.config.schema import Config
from fnlhpc.errors import InputError
from fnlhpc.estimators.requirements import check_enough, required_simulations
from fnlhpc.files.patterns import expand
from fnlhpc.pipeline.banks import Bank
from fnlhpc.pipeline.inputs import resolution


def has_own_maps(config: Config) -> bool:
    return bool(config.simulations.maps or config.simulations.noise_maps)


def resolve_counts(config: Config) -> Config:
    """Return the configuration with counts that the user's files can supply."""
    table = config.simulations
    if has_own_maps(config) and (table.rotations or table.test_gaussian or table.test_pairs):
        raise InputError(
            "simulations.maps and noise_maps are cross-fitted, so they do not combine with "
            "rotations, test_gaussian or test_pairs; remove those"
        )
    counts: dict[str, int] = {}
    for key, count in (("maps", "gaussian"), ("noise_maps", "gaussian"), ("alm_gaussian", "pairs")):
        if pattern := getattr(table, key):
            files, asked = len(expand(pattern)), getattr(table, count)
            if count in table.model_fields_set and asked > files:
                raise InputError(
                    f"simulations.{count} = {asked}, but simulations.{key} matches {files} files; "
                    f"add files, or remove {count} to use them all"
                )
            counts[count] = min(files, counts.get(count, files))
    unset = {key: n for key, n in counts.items() if key not in table.model_fields_set}
    if "gaussian" in unset and "pairs" not in table.model_fields_set:
        spare = unset["gaussian"] - required_simulations(0, True)["gaussian"]
        least = required_simulations(0, True)["pairs"]
        unset["pairs"] = min(unset.get("pairs", table.pairs), max(spare // 2, least))
    return config.model_copy(update={"simulations": table.model_copy(update=unset)})


def wanted_counts(config: Config) -> dict[str, int]:
    """Return the count of each kind that has any."""
    table = config.simulations
    counts = {
        "gaussian": table.gaussian,
        "pair": table.pairs,
        "rotated_pair": table.pairs * table.rotations,
        "test_gaussian": table.test_gaussian,
        "test_pair": table.test_pairs,
    }
    return {kind: count for kind, count in counts.items() if count}


def resources_of(config: Config) -> Resources:
    nside, lmax = resolution(config)
    return estimate_resources(config, nside=nside, lmax=lmax)


def require_enough(config: Config, banks: dict[str, Bank]) -> None:
    """Refuse counts that cannot give a trustworthy error bar, saying how many would."""
    table = config.simulations
    guided = {name: config.analysis.theory_weights and bool(b.prior) for name, b in banks.items()}
    needs = [(len(bank.layout.triples), guided[name]) for name, bank in banks.items()]
    hardest = max(needs, key=lambda need: required_simulations(*need)["gaussian"])
    least = required_simulations(*hardest)["gaussian"] + table.pairs
    if has_own_maps(config) and table.gaussian < least:
        raise InputError(
            f"Too few of your own maps for a trustworthy error bar: {table.gaussian} are used, and "
            f"{least} are needed, of which the {table.pairs} pairs take one each. Add files, or "
            "lower simulations.pairs."
        )
    check_enough(
        *hardest,
        gaussian=table.gaussian,
        pairs=table.pairs,
        test_gaussian=table.test_gaussian,
        test_pairs=table.test_pairs,
    )
