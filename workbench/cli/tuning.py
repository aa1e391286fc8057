"""The commands `tune`, `report` and `accuracy`."""

from inspect import Parameter
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

import workbench as wb
from workbench.cli.objects import load_object, names_an_object, open_data
from workbench.cli.options import (
    EXIT_INTERRUPTED,
    DataOrLoader,
    OptionGroup,
    Quiet,
    SourceOptions,
    option,
    size_bytes,
    without_none,
)

Demand = Annotated[float | None, Option(help="The img/s that one rank's trainer can take.")]
MaxSize = Annotated[str | None, Option(help="A limit on the dataset's size, such as 80GB.")]
MinPsnr = Annotated[float | None, Option(help="The fidelity floor.")]
Prefer = Annotated[
    str | None, Option(help="balanced (the default), fastest, smallest, lossless or faithful.")
]
Model = Annotated[
    str | None, Option(help="For the accuracy check: a name in timm, or yours as train.py:model.")
]
Private = Annotated[bool, Option("--private", help="Leave pictures and names out of the report.")]


def _grid_options() -> list[Parameter]:
    from loaders.settings import KNOBS

    knobs = sorted(KNOBS.values(), key=lambda knob: knob.section != "job")
    return [
        option(knob.name, str, metavar="A,B,...", help=f"{knob.help} List the values to try.")
        for knob in knobs
    ]


def _parse_grid(texts: dict[str, Any]) -> dict[str, Any]:
    from workbench.tuning.grid import parse_values

    return {name: parse_values(name, text) for name, text in texts.items()}


def _object_options() -> list[Parameter]:
    helps = {
        "transforms": "Your training transforms, such as train.py:augment.",
        "val_transforms": "Your validation transforms.",
        "step": "Your training step, in place of --demand.",
    }
    return [option(name, str, metavar="FILE:NAME", help=text) for name, text in helps.items()]


def _load_objects(texts: dict[str, Any]) -> dict[str, Any]:
    return {name: load_object(f"--{name.replace('_', '-')}", text) for name, text in texts.items()}


def _model_named(text: str | None) -> Any:
    return load_object("--model", text) if text and names_an_object(text) else text


def tune(
    *,
    source: DataOrLoader,
    out: Annotated[Path, Option(help="The folder for study.json, report.html and loader.toml.")],
    demand: Demand = None,
    max_size: MaxSize = None,
    min_psnr_db: MinPsnr = None,
    prefer: Prefer = None,
    objects: Annotated[dict[str, Any], OptionGroup(_object_options, _load_objects)],
    check_accuracy: Annotated[
        bool, Option("--check-accuracy", help="Also run the accuracy check on the shortlist.")
    ] = False,
    model: Model = None,
    crop_size: Annotated[int | None, Option(help="The size of the default random crop.")] = None,
    config: Annotated[
        Path | None, Option(help="A loader.toml whose transforms and batch size to use.")
    ] = None,
    grid: Annotated[dict[str, Any], OptionGroup(_grid_options, _parse_grid)],
    ranks: Annotated[int | None, Option(help="Training processes per host.")] = None,
    scratch: Annotated[
        str | None, Option(help="Where the dataset will live: a folder or URL. Default: --out.")
    ] = None,
    scratch_budget: Annotated[
        str | None, Option(help="The most space for trial files, such as 2GB.")
    ] = None,
    time_budget_s: float | None = None,
    sample_size: int | None = None,
    rounds: int | None = None,
    seed: int | None = None,
    resume: Annotated[
        bool, Option("--resume", help="Go on with the study in --out, as it was planned.")
    ] = False,
    private: Private = False,
    quiet: Quiet = False,
    source_options: SourceOptions,
) -> None:
    """Try storage and loader settings on a sample, and recommend one."""
    from loaders import LoaderError
    from loaders.storage import as_path
    from workbench.api.opening import warn_if_data_changed
    from workbench.api.saving import STUDY_NAME, claim_study_file

    if model and not check_accuracy:
        raise LoaderError("--model is for --check-accuracy.")
    backbone = _model_named(model)
    saved = as_path("--out", out) / STUDY_NAME
    from_config = _sweep_keywords_in(config) if config and not resume else {}
    options = without_none(
        demand=demand,
        max_bytes=size_bytes(max_size),
        min_psnr_db=min_psnr_db,
        prefer=prefer,
        crop_size=crop_size,
        ranks=ranks,
        scratch_budget_bytes=size_bytes(scratch_budget),
        time_budget_s=time_budget_s,
        sample_size=sample_size,
        rounds=rounds,
        seed=seed,
    )
    with claim_study_file(saved):  # Until the report and the config are written too.
        if resume:
            study = _open_study(saved)
            if study.is_finished:  # Otherwise resuming looks at the data.
                warn_if_data_changed(study)
            data = open_data(source, source_options)
            study.resume(data, functions=_functions_in(objects), save=saved, progress=not quiet)
        else:
            _refuse_unfinished_study(saved)
            data = open_data(source, source_options)
            study = wb.sweep(
                data,
                scratch=scratch or out,
                save=saved,
                progress=not quiet,
                **from_config | grid | options | objects,
            )
        try:
            if check_accuracy and study.status != "unfinished":
                print(study.check_accuracy(backbone, source=data, progress=not quiet))
        finally:  # The sweep's results do not depend on the check.
            _export(study, saved, private)


def _functions_in(objects: dict[str, Any]) -> list[Any]:
    from workbench.api.job import functions_in

    return functions_in(objects.get("transforms", ()))


def _sweep_keywords_in(config: Path) -> dict[str, Any]:
    """Reads the transforms and the batch size of a loader.toml."""
    from loaders.config import read_config

    tuned = read_config(config)
    return {
        "transforms": tuned.train.transforms,
        "val_transforms": tuned.val.transforms,
        "batch_size": tuned.train.batch_size,
    }


def _refuse_unfinished_study(saved: Path) -> None:
    """Keeps a forgotten --resume from starting all over again."""
    from loaders import LoaderError
    from workbench.api.opening import open_saved

    earlier = open_saved(saved) if saved.exists() else None
    if isinstance(earlier, wb.Study) and earlier.status == "unfinished" and earlier.trials:
        raise LoaderError(
            f"{saved} is an unfinished study. Add --resume, or delete it to start again."
        )


def _export(study: "wb.Study", saved: Path, private: bool) -> None:
    """Writes the report and the config beside the study, unless they are an earlier study's."""
    from workbench.api.saving import CONFIG_NAME, REPORT_NAME, holds_other_work

    is_earlier_study_there = holds_other_work(saved, study.internal_result)
    if is_earlier_study_there:
        print(f"No trial gave a result, so {saved} is still the earlier study.")
    if study.status == "unfinished":
        if not is_earlier_study_there:
            print(
                f"To go on, run the same command with --resume. The trials so far are in {saved}."
            )
        raise typer.Exit(EXIT_INTERRUPTED)
    page = saved.with_name(REPORT_NAME)
    if not is_earlier_study_there:
        study.report(page, private=private)
    recommendation = study.recommend()
    exported = recommendation.export(saved.with_name(CONFIG_NAME))
    print(f"\n{recommendation}\n\nReport: {page}\nConfig: {exported}\nStudy:  {saved}")


def report(
    *,
    saved: Annotated[Path, Argument(metavar="STUDY", help="A saved study or profile.")],
    out: Annotated[Path | None, Option(help="Default: report.html beside the study.")] = None,
    demand: Demand = None,
    max_size: MaxSize = None,
    min_psnr_db: MinPsnr = None,
    prefer: Prefer = None,
    export: Annotated[Path | None, Option(help="Also write this choice as a loader.toml.")] = None,
    private: Private = False,
) -> None:
    """Write the HTML report of a saved study, perhaps for another goal."""
    from loaders import LoaderError
    from loaders.storage import is_same
    from workbench.api.saving import REPORT_NAME

    goal = without_none(
        demand=demand, max_bytes=size_bytes(max_size), min_psnr_db=min_psnr_db, prefer=prefer
    )
    out = out or saved.with_name(REPORT_NAME)
    if any(path and is_same(path, saved) for path in (out, export)):
        raise LoaderError(f"{saved} would be overwritten. Write to another path.")
    opened = wb.load(saved)
    if isinstance(opened, wb.Profile):
        if goal or export or private:
            raise LoaderError(
                f"{saved} is not a saved study. A profile takes no goal, --export or --private."
            )
        print(f"{opened}\n\nReport: {opened.report(out)}")
        return
    recommendation = opened.recommend(**goal)
    print(f"{recommendation}\n\nReport: {recommendation.report(out, private=private)}")
    if export:
        print(f"Config: {recommendation.export(export)}")


def accuracy(
    *,
    saved: Annotated[
        Path, Argument(metavar="STUDY", help="A saved study. The results go into it.")
    ],
    model: Model = None,
    source: Annotated[
        str | None, Option(help="The data, if the study has no path to it, as train.py:loader.")
    ] = None,
    time_budget_s: float | None = None,
    quiet: Quiet = False,
) -> None:
    """Check whether a study's shortlisted storage settings cost accuracy."""
    from workbench.api.saving import claim_study_file

    with claim_study_file(saved):
        study = _open_study(saved)
        options = without_none(time_budget_s=time_budget_s, source=source and open_data(source, {}))
        print(study.check_accuracy(_model_named(model), progress=not quiet, **options))
        print(f"\n{study.recommend()}")


def _open_study(path: Path) -> "wb.Study":
    from loaders import LoaderError
    from workbench.api.opening import open_saved

    opened = open_saved(path)
    if not isinstance(opened, wb.Study):
        raise LoaderError(f"{path} is not a saved study.")
    return opened
