#!/bin/bash
# Training on extracted cells, on every GPU of one node or, with --nodes, of several:
#   sbatch jobs/train.sbatch study.toml
#SBATCH --job-name=dropvae-train
#SBATCH --time=01:00:00
#SBATCH --nodes=1
#SBATCH --ntasks-per-node=1
#SBATCH --gres=gpu:4
#SBATCH --cpus-per-task=16
#SBATCH --mem=32G
#SBATCH --signal=USR1@120
#SBATCH --requeue
#SBATCH --open-mode=append
#SBATCH --kill-on-invalid-dep=yes

srun --cpus-per-task="$SLURM_CPUS_PER_TASK" dropvae train "$@" --from train --set train.device=gpu
status=$?

# Status 75: the signal made it save a checkpoint. A requeued job keeps its id and its successors.
if [ $status -eq 75 ] && [ "${SLURM_RESTART_COUNT:-0}" -lt 10 ]; then
    scontrol requeue "$SLURM_JOB_ID"
fi
exit $status
