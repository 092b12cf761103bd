"""Tries our Parquet files in other readers: `check.py LIBRARY=ENVIRONMENT ...`.

A reader is excused on a column only if it also fails on pyarrow's files of the same values.
"""

import dataclasses
import json
import pickle
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import files

READER = Path(__file__).with_name("reader.py")
MOST_SHOWN = 12


@dataclasses.dataclass
class Reader:
    library: str
    environment: str
    version: str = ""

    def verdicts(self, trials, folder):
        """A problem or None for each trial. After a crash, a new process takes the rest."""
        verdicts, listing = [], files.new_folder(folder) / "trials"
        while len(verdicts) < len(trials):
            listing.write_bytes(pickle.dumps(trials[len(verdicts) :]))
            command = [f"{self.environment}/bin/python", READER, self.library, listing]
            done = subprocess.run(command, capture_output=True, text=True, timeout=900)
            if not done.stdout:
                sys.exit(f"{self.library} does not start in {self.environment}:\n{done.stderr}")
            self.version, *more = map(json.loads, done.stdout.splitlines())
            verdicts += more
            if len(verdicts) < len(trials):
                verdicts.append(f"crashed with status {done.returncode}")
        return verdicts

    def judge(self, cases, folder):
        """The cases that are excused, and those that are wrong with their problems."""
        problems = self.verdicts([case.trial(case.paths) for case in cases], folder)
        failed = [(case, problem) for case, problem in zip(cases, problems, strict=True) if problem]
        trials = [case.trial([path]) for case, _ in failed for path in case.references]
        theirs, excused, wrong = iter(self.verdicts(trials, folder)), [], []
        for case, problem in failed:
            their_problems = [next(theirs) for _ in case.references]
            if all(their_problems):
                excused.append(case)
            else:
                wrong.append((case, problem))
        return excused, wrong


def main(arguments):
    readers = [Reader(*argument.split("=")) for argument in arguments]
    with tempfile.TemporaryDirectory() as folder, ThreadPoolExecutor(2) as pool:
        cases = list(files.write_all(folder))
        results = list(pool.map(lambda reader: reader.judge(cases, folder), readers))
    print("| Reader                |  Right | Excused |  Wrong |")
    print("| --------------------- | ------ | ------- | ------ |")
    notes, is_green = [], True
    for reader, (excused, wrong) in zip(readers, results, strict=True):
        name, right = f"{reader.library} {reader.version}", len(cases) - len(excused) - len(wrong)
        print(f"| {name:21} | {right:6} | {len(excused):7} | {len(wrong):6} |")
        if excused:
            titles = dict.fromkeys(case.title for case in excused)
            notes.append(f"\n{name} also fails on pyarrow's files of: {'; '.join(titles)}")
        # A fault in this check would excuse everything. So would size statistics in our files, since
        # pyarrow 19.0.0 also refuses those that newer versions write.
        if len(excused) > len(cases) / 3:
            notes.append(f"\n{name} is excused too often for this check to mean much")
            is_green = False
        if wrong:
            notes.append(f"\n{name} is WRONG on:")
            notes += [f"  {case.title} ({case.layout}): {why}" for case, why in wrong[:MOST_SHOWN]]
            is_green = False
    print(*notes, sep="\n")
    return 0 if is_green else 1


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
