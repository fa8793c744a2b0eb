# Each denoiser with a misleading, misplaced or missing MR.

PROBE = OUT + "/probes/{level}/{label}.csv"
PROBES = [
    PROBE.format(level=level, label=label)
    for level, label in PLAN.test_subjects
    if PLAN.config.robustness and not PLAN.denoisers[label].sweep
]


localrules:
    robustness,


def probe_cases(w):
    return [
        case | {"realisations": case["realisations"][:1], "references": dict([*case["references"].items()][:1])}
        for case in trial_cases(w)
    ]


rule probe:
    input:
        lambda w: files_in(probe_cases(w)),
    output:
        PROBE,
    log:
        LOG + "probe/{level}/{label}.log",
    threads: NEEDS.threads("trial")
    resources:
        **NEEDS.of("trial"),
    params:
        settings=lambda w: settings(
            "probe",
            method=PLAN.denoisers[w.label].spec,
            files=PLAN.model_fingerprints[w.label],
            seeds=[PLAN.seed("probe", subject) for subject in PLAN.test_subjects[w.level, w.label]],
            cases=probe_cases(w),
        ),
    script:
        "../scripts/probe.py"


use rule metrics as robustness with:
    input:
        PROBES,
    output:
        report(OUT + "/robustness.csv", caption="../report/robustness.rst", category="Tables"),
    log:
        LOG + "robustness.log",
