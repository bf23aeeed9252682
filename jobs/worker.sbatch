#!/bin/bash
# The start of a job that adds a node of Dask workers. dropvae appends the worker command and
# submits it, given a config with
#   [cluster]
#   jobs = 3
#   workers = 32
#   job_script = "jobs/worker.sbatch"
#SBATCH --job-name=dropvae-worker
#SBATCH --time=02:00:00
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
