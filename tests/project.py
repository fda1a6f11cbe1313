"""A temporary copy of this repository, in which tests run the real dvc."""

import re
import shutil
import signal
import subprocess

from tests.helpers import ROOT, RUN_STAGES, build_environment, run_command


class Project:
    """A checkout at `root`, inside `directory`, which also holds its caches."""

    def __init__(self, directory):
        self.directory, self.root = directory, directory / "askance"

    @classmethod
    def create(cls, directory):
        """Copy the source files into `directory`, without the lock file, metrics or results."""
        project = cls(directory)
        file_list = run_command("git", "ls-files", "-co", "--exclude-standard", cwd=ROOT).stdout
        for name in file_list.splitlines():
            if (ROOT / name).exists() and not name.startswith(("dvc.lock", "metrics", "results")):
                (project.root / name).parent.mkdir(parents=True, exist_ok=True)
                shutil.copy(ROOT / name, project.root / name)
        project.run("git init -q -b main")
        project.run("git config user.name test")
        project.run("git config user.email test@example.com")
        project.run("askance study sample --force")
        project.commit()
        return project

    def run(self, line, check=True, **variables):
        return run_command(*line.split(), cwd=self.root, check=check, **self._variables | variables)

    def run_stages(self, *names, **variables):
        """Run the stages `names`, or all stages, in one process."""
        return run_command(
            "python", RUN_STAGES, *names, cwd=self.root, **self._variables | variables
        )

    def start(self, line, **variables):
        """Start the command `line` in a new process group, with all output on one pipe."""
        return subprocess.Popen(
            line.split(),
            cwd=self.root,
            env=build_environment(**self._variables | variables, PYTHONUNBUFFERED=1),
            stdout=subprocess.PIPE,
            stderr=subprocess.STDOUT,
            text=True,
            start_new_session=True,
            # A shell starts a background job with Ctrl-C ignored.
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )

    @property
    def _variables(self):
        directories = {
            "ASKANCE_CACHE": self.directory / "cache",
            "DVC_SITE_CACHE_DIR": self.directory / "dvc",
        }
        return directories | {"ASKANCE_TASK_CPUS": 1}

    def copy(self, directory):
        shutil.copytree(self.directory, directory, ignore=shutil.ignore_patterns("btime"))
        return Project(directory)

    def list_executed_stages(self, line, **variables):
        return set(re.findall(r"Running stage '(\w+)", self.run(line, **variables).stdout))

    def commit(self):
        self.run("git add -A")
        self.run("git commit -q -m work")

    def read_outputs(self):
        """Return the contents of the metrics files and the sample's result tables, by name."""
        results = (self.root / "results/sample").glob("[a-z]*")
        return self.read_metrics() | {file.name: file.read_bytes() for file in results}

    def read_metrics(self):
        files = (self.root / "metrics").rglob("*.json")
        return {str(file.relative_to(self.root)): file.read_bytes() for file in files}
