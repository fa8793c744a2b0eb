# Tables and figures.


localrules:
    metrics,
    save_settings,


def score_inputs(w):
    numbers = PLAN.realisations(w.subject, w.level)
    return {
        "images": [image(w.subject, w.level, number, label) for label in PLAN.labels(w.subject) for number in numbers],
        "references": [reference_image(w.subject, kind) for kind in PLAN.references(w.subject)],
        "regions": of_subject(w.subject, "regions"),
    }


def figure_inputs(w):
    files = {"images": [image(w.subject, w.level, 1, label) for label in PLAN.labels(w.subject)]}
    if PLAN.has_mr(w.subject):
        files["mr"] = of_subject(w.subject, "mr")
    if w.level in PLAN.sampled_levels(w.subject):
        files["reference"] = reference_image(w.subject, PLAN.references(w.subject)[0])
        files["regions"] = of_subject(w.subject, "regions")
        files["scores"] = SCORES.format(subject=w.subject, level=w.level)
    return files


rule score:
    input:
        unpack(score_inputs),
    output:
        SCORES,
    log:
        LOG + "score/{subject}/{level}.log",
    resources:
        **NEEDS.of("score"),
    params:
        settings=lambda w: settings(
            "score",
            labels=PLAN.labels(w.subject),
            references=PLAN.references(w.subject),
            sampling=PLAN.config.measured.draw if w.subject in PLAN.scans else "poisson",
        ),
    script:
        "../scripts/score.py"


rule metrics:
    input:
        [SCORES.format(subject=name, level=level) for name in PLAN.scored for level in PLAN.sampled_levels(name)],
    output:
        report(OUT + "/metrics.csv", caption="../report/metrics.rst", category="Tables"),
    log:
        LOG + "metrics.log",
    params:
        settings=settings("metrics"),
    script:
        "../scripts/metrics.py"


rule figure:
    input:
        unpack(figure_inputs),
    output:
        report(FIGURE, caption="../report/methods.rst", category="Methods side by side"),
    log:
        LOG + "figure/{subject}/{level}.log",
    resources:
        **NEEDS.of("figure"),
    params:
        settings=lambda w: settings("figure", labels=PLAN.labels(w.subject)),
    script:
        "../scripts/figure.py"


rule save_settings:
    output:
        OUT + "/settings.json",
    log:
        LOG + "save_settings.log",
    params:
        settings=settings("save_settings", resolved=PLAN.resolved_config()),
    script:
        "../scripts/save_settings.py"
