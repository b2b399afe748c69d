"""File-to-file jobs, which process their input in batches, locally or on Dask workers."""

from femtobarn.jobs.job import Batch, InputSplit, Job, Summary
from femtobarn.jobs.runner import run_job

__all__ = ["Batch", "InputSplit", "Job", "Summary", "run_job"]
