#!/bin/bash
# The Dask stages on a CPU node. With dropvae on the PATH, the whole chain is:
#   a=$(sbatch --parsable jobs/dask.sbatch extract study.toml)
#   b=$(sbatch --parsable -d afterok:$a jobs/train.sbatch study.toml)
#   sbatch -d afterok:$b jobs/dask.sbatch render study.toml --from encode
# If its time runs out, submit it again: finished snapshots are kept.
#SBATCH --job-name=dropvae
#SBATCH --time=02:00:00
#SBATCH --ntasks=1
#SBATCH --cpus-per-task=32
#SBATCH --mem=64G
#SBATCH --kill-on-invalid-dep=yes

# Status 3 means that some snapshots failed. The next job can go on with the others.
dropvae "$@" || [ $? -eq 3 ]
