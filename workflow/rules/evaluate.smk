# Tables and figures.


localrules:
    metrics,
    sweeps,
    save_settings,


rule score:
    input:
        lambda w: FILES.named_in(SHOWING.score(**w)),
    output:
        FILES.scores,
    log:
        LOG + "score/{subject}/{level}.log",
    resources:
        **NEEDS.of("score"),
    params:
        settings=lambda w: settings("score", **SHOWING.score(**w)),
    script:
        "../scripts/score.py"


use rule score as score_iterates with:
    input:
        lambda w: FILES.named_in(SHOWING.score_iterates(**w)),
    output:
        FILES.iterate_scores,
    log:
        LOG + "score/{subject}/{level}/{label}.log",
    params:
        settings=lambda w: settings("score", **SHOWING.score_iterates(**w)),


rule trial:
    input:
        lambda w: FILES.named_in(SHOWING.trial_cases(**w)),
    output:
        FILES.trial,
    log:
        LOG + "trial/{level}/{label}.log",
    threads: NEEDS.threads("trial")
    resources:
        **NEEDS.of("trial"),
    params:
        settings=lambda w: settings(
            "trial",
            **MAKING.method(w.label),
            sweep=PLAN.compared[w.label].sweep,
            swept=PLAN.compared[w.label].swept,
            cases=SHOWING.trial_cases(**w),
        ),
    script:
        "../scripts/trial.py"


rule metrics:
    input:
        SHOWING.tables["metrics"],
    output:
        report(OUT + "/metrics.csv", caption="../report/metrics.rst", category="Tables"),
    log:
        LOG + "metrics.log",
    params:
        settings=settings("metrics"),
    script:
        "../scripts/metrics.py"


use rule metrics as sweeps with:
    input:
        SHOWING.tables["sweeps"],
    output:
        report(OUT + "/sweeps.csv", caption="../report/sweeps.rst", category="Tables"),
    log:
        LOG + "sweeps.log",


rule figure:
    input:
        unpack(lambda w: SHOWING.figure(**w)),
    output:
        report(FILES.figure, caption="../report/methods.rst", category="Methods side by side"),
    log:
        LOG + "figure/{subject}/{level}.log",
    resources:
        **NEEDS.of("figure"),
    params:
        settings=lambda w: settings("figure", labels=PLAN.labels(w.subject, w.level)),
    script:
        "../scripts/figure.py"


rule save_settings:
    output:
        OUT + "/settings.json",
    log:
        LOG + "save_settings.log",
    params:
        settings=lambda w: settings("save_settings", resolved=PLAN.resolved_config()),
    script:
        "../scripts/save_settings.py"
