"""Time askance against the published recipes. docs/performance.md describes each benchmark."""

import argparse
import json
import sys
from importlib.util import find_spec
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from askance.core.errors import exit_on_error
from benchmarks.benchmark import Options
from benchmarks.harness import run_benchmark

_PREDICT_NAMES = ("predict", "predict_cold")
_AUDIO_NAMES = ("audio", "audio_paper")
_FEATURE_NAMES = ("text", "keyframes", "resnet", *_AUDIO_NAMES, "speech")
NAMES = ("plm_as", *_FEATURE_NAMES, "fusion", "measures", "asc", *_PREDICT_NAMES)
LONG_NAMES = ("plm_as_quality", "frozen_layers", "measures_large", "verdict")  # run only when named
_EXTRAS = {**dict.fromkeys(_AUDIO_NAMES, ("opensmile", "imageio_ffmpeg")), "keyframes": ("Katna",)}
_EXTRAS["asc"] = ("pymovements",)
_DEFAULT_DATA = Path(__file__).parents[2] / "shared" / "data"


def main() -> None:
    """Run the benchmarks named on the command line. Exit with an error if any result disagrees."""
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    valid_names = ", ".join(NAMES + LONG_NAMES)
    names_help = f"any of {valid_names}; by default, all but the last 4"
    parser.add_argument("names", nargs="*", metavar="NAME", help=names_help)
    parser.add_argument("--json", action="store_true", help="print {name: {ours_s, ...}}")
    parser.add_argument("--device", choices=("auto", "cpu", "cuda"), default="auto")
    inputs = parser.add_mutually_exclusive_group()
    inputs.add_argument("--data", type=Path, help="a directory with corpora/ and clips/720p/")
    inputs.add_argument("--generated", action="store_true", help="use no real data")
    parser.add_argument("--random-weights", action="store_true", help="download no model")
    parser.add_argument("--toy", action="store_true", help="only check that everything runs")
    args = parser.parse_args()
    if unknown := [name for name in args.names if name not in NAMES + LONG_NAMES]:
        parser.error(f"unknown benchmark {unknown[0]!r}. Choose from {valid_names}")
    if args.data and not (args.data / "corpora").is_dir():
        parser.error(f"--data must contain a directory named corpora; got {args.data}")
    default_data = _DEFAULT_DATA if _DEFAULT_DATA.is_dir() and not args.generated else None
    data_directory = args.data.absolute() if args.data else default_data

    unavailable = (*_PREDICT_NAMES, "verdict") if args.random_weights else ()
    names = args.names or [name for name in NAMES if name not in unavailable]
    for name in names:
        if name in unavailable:
            parser.error(f"{name} needs pretrained models, so it cannot take --random-weights")
        if name in _EXTRAS and not all(map(find_spec, _EXTRAS[name])):
            parser.error(f'the baseline of {name} needs an extra: pip install -e ".[benchmarks]"')

    reports = {}
    try:
        for name in names:
            if name == "verdict":
                reports[name] = _simulate_verdicts(data_directory, args.toy, args.json)
                continue
            with TemporaryDirectory() as directory, exit_on_error():
                options = Options(
                    data_directory, args.device, args.random_weights, args.toy, Path(directory)
                )
                reports[name] = run_benchmark(name, options)
            if not args.json:
                print(_format_report(name, reports[name]), flush=True)
    finally:
        if args.json:
            print(json.dumps(reports, indent=2))
    mismatches = [name for name, report in reports.items() if not report["agrees"]]
    if mismatches and not args.toy:
        sys.exit(f"error: the check fails in {', '.join(mismatches)}")


def _simulate_verdicts(data_directory: Path | None, is_toy: bool, is_quiet: bool) -> dict[str, Any]:
    # Imported here, since it needs libraries that the timed benchmarks do not.
    from benchmarks import verdict

    with exit_on_error():
        material = verdict.load_material(data_directory)
        report = verdict.run_simulations(material, 2 if is_toy else verdict.STUDY_COUNT)
    if not is_quiet:
        print(verdict.format_simulations(report), flush=True)
    return report


def _format_report(name: str, report: dict[str, Any]) -> str:
    lines = [
        name + ": {ratio:.1f}x (rounds: {lowest_ratio:.1f} to {highest_ratio:.1f})",
        "inputs     {inputs}",
        "time       {ours_s:.2f} s against {baseline_s:.2f} s",
        "memory     {ours_mb:.0f} MB against {baseline_mb:.0f} MB",
        "hardware   {hardware[processor]}, {hardware[threads]} threads",
    ]
    if "precision" in report["hardware"]:
        lines[-1] += ", {hardware[precision]}"
    if report["ours_gpu_mb"]:
        lines.append("on the GPU {ours_gpu_mb:.0f} MB against {baseline_gpu_mb:.0f} MB")
    if "share_of_peak" in report:
        lines.append("arithmetic {share_of_peak:.0%} of the matmul peak, {peak_gflops:.0f} GFLOP/s")
    agreement = ", ".join(f"{key} {value:.6g}" for key, value in report["agreement"].items())
    lines.append(f"agreement  {agreement}")
    return "\n  ".join(lines).format(**report)


if __name__ == "__main__":
    main()
