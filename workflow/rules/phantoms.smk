# Simulated heads and their scans.


rule phantom:
    output:
        truth=SUBJECT + "truth.nii.gz",
        mr=SUBJECT + "mr.nii.gz",
        mu=SUBJECT + "mu.nii.gz",
        regions=SUBJECT + "regions.nii.gz",
    log:
        LOG + "phantom/{subject}.log",
    wildcard_constraints:
        subject=PHANTOM,
    resources:
        **NEEDS.of("phantom"),
    params:
        settings=lambda w: settings(
            "phantom",
            seed=PLAN.seed("phantom", w.subject),
            hot_lesions=PLAN.config.phantoms.hot_lesions,
            cold_lesions=PLAN.config.phantoms.cold_lesions,
        ),
    script:
        "../scripts/phantom.py"


rule simulate:
    input:
        truth=rules.phantom.output.truth,
        mu=rules.phantom.output.mu,
    output:
        COUNTS,
    log:
        LOG + "simulate/{subject}/{level}/{realisation}.log",
    wildcard_constraints:
        subject=PHANTOM,
    threads: NEEDS.threads("simulate")
    resources:
        **NEEDS.of("simulate"),
    params:
        settings=lambda w: settings(
            "simulate",
            seed=PLAN.seed("simulate", w.subject, w.level, w.realisation),
            counts=PLAN.counts(w.subject, w.level),
            reduce="time" if w.level == REFERENCE else PLAN.config.phantoms.reduce,
        ),
    script:
        "../scripts/simulate.py"
