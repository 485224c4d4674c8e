"""Estimates times on a Raspberry Pi 4 and 5, without one.

QEMU logs each block of the aarch64 build that runs, and llvm-mca gives each block's cycles as a
loop on that core. Every load is assumed to hit the L1 cache and every branch to be predicted, so a
real board is slower. Needs Debian's g++-aarch64-linux-gnu, qemu-user and llvm-19.
"""

import re
import subprocess
import tempfile
from bisect import bisect_right
from collections import Counter
from pathlib import Path

import common
from numpy.typing import NDArray

# These are LLVM's nearest models: the Cortex-A57 is the A72's predecessor, and the Neoverse N1 is
# the server variant of the A76.
BOARDS = {"Pi 4": ("cortex-a57", 1.8e9), "Pi 5": ("neoverse-n1", 2.4e9)}
SIDE = 256
# This fraction of the instructions is modeled. The rest is assumed to run at the same rate.
MODELED_FRACTION = 0.98
COUNT_TRACES = """
/^Trace/ { split($4, fields, "/"); runs[fields[2]]++; next }
{ print }
END { for (address in runs) print "RAN", address, runs[address] }
"""
Block = tuple[int, int]  # (address, instruction count)


def count_block_executions(program: Path, name: str, pixels: NDArray, runs: int) -> Counter[Block]:
    """Returns the execution count of each basic block."""
    size_um = 0.25 if pixels.shape[2] == 3 else 0
    with tempfile.TemporaryDirectory() as directory:
        emulator = [
            "qemu-aarch64",
            "-cpu",
            "cortex-a72",
            "-d",
            "in_asm,exec,nochain",
            "-D",
            log := Path(directory) / "log",
        ]
        arguments = common.make_segment_arguments(name, pixels, size_um, runs)
        subprocess.run(
            [*emulator, program, *arguments],
            input=pixels.tobytes(),
            capture_output=True,
            check=True,
        )
        text = subprocess.check_output(["awk", COUNT_TRACES, log], text=True)
    lengths = {}
    for block in text.split("\nIN:")[1:]:
        if addresses := re.findall(r"^0x([0-9a-f]+):", block, re.M):
            lengths[int(addresses[0], 16)] = len(addresses)
    executions = (
        (int(address, 16), int(count))
        for address, count in re.findall(r"^RAN (\w+) (\d+)", text, re.M)
    )
    return Counter({(address, lengths[address]): count for address, count in executions})


def disassemble_program(program: Path) -> tuple[dict[int, str], list[tuple[int, str]]]:
    """Returns the instructions by address, and each function's start address and name."""
    text = subprocess.check_output(
        ["llvm-objdump-19", "-dC", "--no-show-raw-insn", program], text=True
    )
    code = {
        int(address, 16): line
        for address, line in re.findall(r"^ +([0-9a-f]+):\s+(.*?)\s*(?://.*)?$", text, re.M)
    }
    return code, [
        (int(address, 16), name)
        for address, name in re.findall(r"^([0-9a-f]+) <(.*)>:$", text, re.M)
    ]


def estimate_cycles(blocks: list[Block], code: dict[int, str], cpu: str) -> list[float]:
    def format_instruction(address: int) -> str:
        text = re.sub(r"0x[0-9a-f]+ <.*>$", "0", code[address])
        # llvm-mca would charge 100 cycles for a call.
        return "nop" if re.match(r"(bl|blr|ret|svc|adrp|dc)\b", text) else text

    regions = [
        "\n".join(
            [
                "# LLVM-MCA-BEGIN",
                *map(format_instruction, range(address, address + 4 * n, 4)),
                "# LLVM-MCA-END\n",
            ]
        )
        for address, n in blocks
    ]
    arguments = [
        "llvm-mca-19",
        "-mtriple=aarch64",
        f"-mcpu={cpu}",
        "-iterations=30",
        "-all-views=false",
        "-summary-view",
    ]
    report = subprocess.run(
        arguments, input="".join(regions), capture_output=True, text=True, check=True
    ).stdout
    return [int(total) / 30 for total in re.findall(r"Total Cycles: +(\d+)", report)]


def main() -> None:
    parser = common.make_h_and_e_parser(__doc__)
    args = parser.parse_args()
    program = common.build_segment_program("aarch64")
    code, functions = disassemble_program(program)
    rows = []
    pixels = common.load_examples(args.data)[0].pixels[:SIDE, :SIDE].copy()
    for name in args.models:
        runs = count_block_executions(program, name, pixels, 1) - count_block_executions(
            program, name, pixels, 0
        )
        weights = Counter({block: count * block[1] for block, count in runs.items()})
        hot_blocks = []
        modeled_instruction_count = 0
        for block, weight in weights.most_common():
            if modeled_instruction_count < MODELED_FRACTION * weights.total():
                hot_blocks.append(block)
                modeled_instruction_count += weight
        row = [name, f"{weights.total() / SIDE**2:.0f}"]
        for cpu, hertz in BOARDS.values():
            function_cycles = Counter[str]()
            for block, block_cycles in zip(
                hot_blocks, estimate_cycles(hot_blocks, code, cpu), strict=True
            ):
                function = functions[bisect_right(functions, (block[0], "~")) - 1][1]
                function_cycles[
                    re.sub(r"greenseg::|\(anonymous namespace\)::|void |\(.*", "", function)
                ] += block_cycles * runs[block]
            total_cycles = function_cycles.total() * weights.total() / modeled_instruction_count
            row.append(f"{total_cycles / hertz / SIDE**2 * 1e9:.0f}")
        rows.append(
            [
                *row,
                ", ".join(
                    f"`{f}` {c / function_cycles.total():.0%}"
                    for f, c in function_cycles.most_common(5)
                ),
            ]
        )
    common.print_table(
        [
            "Estimates, one core",
            "Instructions per pixel",
            *(f"{b}, ms per megapixel" for b in BOARDS),
            "Most cycles",
        ],
        rows,
    )


if __name__ == "__main__":
    main()
