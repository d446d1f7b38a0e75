#!/usr/bin/env bash
# Does what each kind of user does first, with the schedfront on the PATH.
# The working directory must hold `site`, the folder of a Slurm whose slurm.conf turns backfill off,
# and `kueue`, the folder of a Kueue cluster whose teams have fixed quotas.
set -euo pipefail

search_a_philly_log() {
    awk 'BEGIN {
        print "app_id,submit_time,service,num_jobs,sleep_time,model_name"
        for (k = 0; k < 200; k++) print k "," 60 * k "," 30 + (k * k * 37) % 900 "," 1 + k % 4 ",60,net" k % 2
    }' >philly.csv
    printf '%s\n' model,gpus,speedup net0,1,1 net0,2,1.9 net0,4,3.4 net1,1,1 net1,2,1.5 net1,4,2 >curves.csv
    schedfront init philly.csv --curves curves.csv --gpus 8 --out philly.yaml
    schedfront run philly.yaml --out runs/philly --executor ray --set budget=32
    grep -q pred_error runs/philly/report.html
    schedfront pick runs/philly >picked.yaml
    grep -qx 'policy: wfq' picked.yaml
}

search_bbsched() {
    schedfront run bbsched --out runs/bbsched --set budget=8 --set workload.limit=400
    grep -q bb_utilization runs/bbsched/report.html
    schedfront pick runs/bbsched --best bb_utilization >bbsched.yaml
    grep -qx 'policy: bbsched' bbsched.yaml
}

run_what_is_bundled() {
    schedfront --version | grep -Ex 'schedfront [0-9]+\.[0-9]+\.[0-9]+'
    schedfront run quickstart --out runs/quickstart --set budget=8
    test -s runs/quickstart/report.html
    schedfront collect --script | sh -n
    schedfront-on-slurm --help >/dev/null
}

patch_a_site() {
    schedfront init site --out site.yaml
    schedfront run site.yaml --out runs/site --set budget=32
    # These jobs did backfill, whatever their slurm.conf says, so the model does not fit and scripts need --force.
    schedfront pick runs/site --out change >/dev/null
    test ! -e change
    schedfront pick runs/site --out change --force >/dev/null
    grep -qx '+SchedulerType=sched/backfill' change/change.diff
    sh -n change/apply.sh
    sh -n change/rollback.sh
}

patch_kueue() {
    schedfront init kueue --out kueue.yaml
    schedfront run kueue.yaml --out runs/kueue --set budget=8 --set workload.limit=700
    schedfront pick runs/kueue --out quotas >/dev/null
    grep -qx '+  cohortName: shared' quotas/change.diff
    sh -n quotas/apply.sh
    sh -n quotas/rollback.sh
}

search_an_own_policy() {
    cat >lookahead.py <<'PYTHON'
def first_that_fits(view, depth):
    return [job.id for job in view.waiting[:depth] if job.nodes <= view.free][:1]
PYTHON
    cat >lookahead.yaml <<'YAML'
workload: {synthetic: {kind: hpc, jobs: 300}}
cluster: {nodes: 64}
policy: lookahead.py:first_that_fits
parameters:
  depth: {low: 1, high: 100, log: true, integer: true}
objectives: [wait.avg]
baselines: [fcfs]
budget: 8
YAML
    schedfront run lookahead.yaml --out runs/lookahead
    # Jobs wait less if they may pass the head of the queue, so the best depth is above 1.
    schedfront pick runs/lookahead --best wait.avg | grep -E 'depth: ([2-9]|[0-9]{2,})'
}

search_a_function() {
    cat >mine.py <<'PYTHON'
import search

def model(values):
    return {"cost": (values["x"] - 3) ** 2}

experiment = {"evaluator": model, "parameters": {"x": search.Range(0, 10)}, "objectives": ["cost"], "budget": 64}
best = search.run(experiment, out="runs/mine").pick()
assert abs(best["x"] - 3) < 0.2, best
PYTHON
    python mine.py
}

eventually() {
    for _ in {1..300}; do
        "$@" && return
        sleep 1
    done
    echo "gave up waiting for: $*" >&2
    return 1
}

job_is_done() { schedfront jobs state --json | grep '"state": "done"'; }

run_a_live_job() {
    schedfront serve state --gpus 2 --policy picked.yaml &
    controller=$!
    trap 'kill "$controller"; wait' EXIT
    eventually test -S state/controller.socket
    schedfront submit state --size 2s --max-gpus 2 -- sh -c 'echo "on $CUDA_VISIBLE_DEVICES"'
    eventually job_is_done
    schedfront output state 1 | grep '^on 0'
    schedfront stop state
    trap - EXIT
    wait "$controller"
}

search_a_philly_log
search_bbsched
run_what_is_bundled
patch_a_site
patch_kueue
search_an_own_policy
search_a_function
run_a_live_job
