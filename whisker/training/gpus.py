"""Finding the GPUs. One that is there but cannot be used stops the job, which would otherwise crawl on the CPU."""

import os
import platform
import re
import shutil
import subprocess
import sys
import warnings
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path

from whisker.checks import one_of
from whisker.errors import InputError

ACCELERATORS = ("auto", "cpu", "gpu", "cuda", "mps")
PCI_DEVICES = Path("/sys/bus/pci/devices")
_NVIDIA, _DISPLAY_CLASS = "0x10de", "0x03"


@dataclass(frozen=True)
class TorchBuild:
    """A published build of PyTorch, the oldest NVIDIA driver that runs it, and its range of compute capabilities."""

    version: str
    cuda: str
    least_driver: int
    oldest_card: tuple[int, int]
    newest_card: tuple[int, int]

    @property
    def command(self) -> str:
        index = f"https://download.pytorch.org/whl/{self.cuda}"
        return f"pip install torch=={self.version}+{self.cuda} --index-url {index}"


# From PyTorch's CUDA support matrix (RELEASE.md) and NVIDIA's table of minor version compatibility. The first is best.
BUILDS = (
    TorchBuild("2.13.0", "cu130", 580, (7, 5), (12, 9)),
    TorchBuild("2.13.0", "cu126", 525, (5, 0), (9, 0)),
    TorchBuild("2.11.0", "cu128", 525, (7, 5), (12, 9)),
    TorchBuild("2.7.1", "cu118", 450, (5, 0), (9, 0)),
)


@dataclass(frozen=True)
class Card:
    """An NVIDIA GPU, as its driver describes it. Drivers before 510 do not give the compute capability."""

    name: str
    driver: str
    capability: tuple[int, int] | None = None

    def suits(self, build: TorchBuild) -> bool:
        has_code = self.capability is None or build.oldest_card <= self.capability <= build.newest_card
        return has_code and int(self.driver.partition(".")[0]) >= build.least_driver


class _DriverFault(Exception):
    """There is a card, and its driver does not answer."""


def find_accelerator(wanted: str, option: str, for_cpu: str) -> tuple[str, int | None]:
    """``cpu``, ``cuda`` or ``mps`` and, unless it is the CPU, how many there are.

    Parameters
    ----------
    wanted
        One of `ACCELERATORS`.
    option, for_cpu
        For messages: the option that gave ``wanted``, and the one that chooses the CPU on purpose.
    """
    if one_of(option, wanted, ACCELERATORS) == "cpu":
        return "cpu", None
    import torch  # a command that only starts CPU processes is spared the seconds that this takes

    if wanted != "mps":
        with warnings.catch_warnings(record=True) as said:  # torch gives its reason only as a warning
            warnings.simplefilter("always")
            if torch.cuda.is_available():
                return "cuda", torch.cuda.device_count()
        _refuse_idle_cards(" ".join(str(warning.message) for warning in said), for_cpu)
    if wanted == "auto" and _are_hidden():  # Apple has no variable of its own for this
        return "cpu", None
    if wanted != "cuda" and torch.backends.mps.is_available():
        return "mps", 1
    if wanted != "cuda" and (sys.platform, platform.machine()) == ("darwin", "arm64"):
        raise InputError(
            f"This Mac has a GPU, but PyTorch {torch.__version__} cannot use it. That takes macOS 14 or later, outside "
            f"a virtual machine, and PyPI's build of torch. To use the CPU on purpose, give {for_cpu}."
        )
    if wanted != "auto":
        raise InputError(f"{option}={wanted}, but PyTorch {torch.__version__} finds no GPU. Use {for_cpu}.")
    return "cpu", None


def usable_device(wanted: str) -> str:
    """The device that ``whisker-evaluate``'s option ``device`` stands for on this machine."""
    accelerator, _ = find_accelerator(wanted, "device", "device=cpu")
    if accelerator == "cuda":
        check_kernels([0], "device=cpu")
    return accelerator


def check_kernels(numbers: Iterable[int], for_cpu: str) -> None:
    """Refuse CUDA devices that torch finds but has no code for, as its default build has none for a V100."""
    import torch

    if torch.version.cuda is None:  # ROCm's build answers to the name cuda too
        return
    compiled_for = torch.cuda.get_arch_list()
    with warnings.catch_warnings(action="ignore"):  # torch would warn at length, and then fail in its first kernel
        devices = [torch.cuda.get_device_properties(number) for number in numbers]
    lacking = [each for each in devices if not has_kernels((each.major, each.minor), compiled_for)]
    if lacking:
        # A driver that runs this build is at least as new as the build needs, which is all that matters here.
        driver = "580" if int(torch.version.cuda.partition(".")[0]) >= 13 else "525"
        with suppress(_DriverFault):
            driver = next((card.driver for card in _ask_driver()), driver)
        cards = [Card(each.name, driver, (each.major, each.minor)) for each in devices]
        raise InputError(
            f"PyTorch {torch.__version__} has no code for the {lacking[0].name}, whose compute capability is "
            f"{lacking[0].major}.{lacking[0].minor}. {_advice(cards)} To use the CPU on purpose, give {for_cpu}."
        )


def has_kernels(capability: tuple[int, int], compiled_for: Sequence[str]) -> bool:
    """Machine code, as ``sm_80``, runs on later cards of its own generation. PTX, as ``compute_80``, on any later."""
    for kind, major, minor in re.findall(r"(sm|compute)_(\d+)(\d)", " ".join(compiled_for)):
        if (int(major), int(minor)) <= capability and (kind == "compute" or int(major) == capability[0]):
            return True
    return not compiled_for


def may_have_gpu() -> bool:
    """Whether an NVIDIA GPU may be meant for this process. This is quick, since it does without torch."""
    return not _are_hidden() and (shutil.which("nvidia-smi") is not None or _has_card_without_driver())


def _refuse_idle_cards(reason: str, for_cpu: str) -> None:
    """Torch finds no CUDA device. That is an error if the machine has one that is meant for this process."""
    import torch

    if not may_have_gpu():
        return
    on_purpose = f"To use the CPU on purpose, give {for_cpu}."
    try:
        cards = _ask_driver()
    except _DriverFault as fault:
        raise InputError(
            f"This machine has an NVIDIA GPU, but its driver does not work: {fault} Install NVIDIA's driver, or "
            f"restart the machine if the driver has just been updated. {on_purpose}"
        ) from None
    if cards:
        build = f"is built for CUDA {torch.version.cuda}, and" if torch.version.cuda else "is built without CUDA, so it"
        says = f" PyTorch says: {reason}" if reason else ""
        raise InputError(
            f"This machine has a GPU ({cards[0].name}, driver {cards[0].driver}), but PyTorch {torch.__version__} "
            f"{build} cannot use it. {_advice(cards)} {on_purpose}{says}"
        )


def _advice(cards: Sequence[Card]) -> str:
    import torch

    build = next((build for build in BUILDS if all(card.suits(build) for card in cards)), None)
    if build is None:
        return "No build of PyTorch that Vibrissa runs on suits these cards under this driver: see docs/howto/gpus.md."
    if (torch.version.cuda or "").replace(".", "") == build.cuda.removeprefix("cu"):
        return "That build suits the driver, so check CUDA_VISIBLE_DEVICES, and that other programs can use the GPU."
    return f"Install the build that suits the card and its driver: `{build.command}`."


def _are_hidden() -> bool:
    """Whether the user or SLURM keeps every GPU from this process."""
    listed = os.environ.get("CUDA_VISIBLE_DEVICES")
    if listed is not None:  # CUDA reads the list up to its first entry that names no device, such as -1
        return not re.match(r"\s*(\d|GPU-|MIG-)", listed)
    return "SLURM_JOB_ID" in os.environ and "SLURM_GPUS_ON_NODE" not in os.environ


def _ask_driver() -> list[Card]:
    """The cards that NVIDIA's driver shows. A container or a job's cgroup may have been given none of the machine's."""
    program, said = shutil.which("nvidia-smi"), "nvidia-smi is not installed."
    for fields in ("name,driver_version,compute_cap", "name,driver_version") if program else ():
        query = [str(program), f"--query-gpu={fields}", "--format=csv,noheader"]
        try:
            answer = subprocess.run(query, capture_output=True, encoding="utf-8", errors="replace", timeout=60)
        except subprocess.TimeoutExpired:
            raise _DriverFault("nvidia-smi gave no answer in a minute.") from None
        rows = re.findall(r"^(.+?), (\d+\.[\d.]+)(?:, (\d+)\.(\d+))?", answer.stdout, re.MULTILINE)
        if rows:
            return [
                Card(name, driver, (int(major), int(minor)) if major else None) for name, driver, major, minor in rows
            ]
        said = " ".join(f"{answer.stdout} {answer.stderr}".split()).rstrip(".") + "."
    if _has_card_without_driver() or "version mismatch" in said:
        raise _DriverFault(said)
    return []


def _has_card_without_driver() -> bool:
    """On Linux, whether the bus has an NVIDIA card that neither NVIDIA's driver nor a virtual machine has taken."""
    for vendor in PCI_DEVICES.glob("*/vendor"):
        device = vendor.parent
        with suppress(OSError):
            is_card = vendor.read_text("ascii").strip() == _NVIDIA
            is_card = is_card and (device / "class").read_text("ascii").startswith(_DISPLAY_CLASS)
            if is_card and (device / "driver").resolve().name not in ("nvidia", "vfio-pci"):
                return True
    return False
