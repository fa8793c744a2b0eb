# Each method with a misleading, misplaced or missing MR.


localrules:
    robustness,


rule probe:
    input:
        lambda w: FILES.named_in(SHOWING.probe_cases(**w)),
    output:
        FILES.probe,
    log:
        LOG + "probe/{level}/{label}.log",
    threads: NEEDS.threads("trial")
    resources:
        **NEEDS.of("trial"),
    params:
        settings=lambda w: settings(
            "probe",
            **MAKING.method(w.label),
            seeds=[PLAN.seed("probe", subject) for subject in PLAN.test_subjects[w.level, w.label]],
            cases=SHOWING.probe_cases(**w),
        ),
    script:
        "../scripts/probe.py"


use rule metrics as robustness with:
    input:
        SHOWING.tables["robustness"],
    output:
        report(OUT + "/robustness.csv", caption="../report/robustness.rst", category="Tables"),
    log:
        LOG + "robustness.log",
