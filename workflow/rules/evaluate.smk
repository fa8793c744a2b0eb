# Tables and figures.


localrules:
    metrics,
    sweeps,
    save_settings,


def scoring(subject, level, labels):
    """What scores these methods' saved images on one subject, as settings; `files_in` gives the job's inputs."""
    numbers = PLAN.realisations(subject, level)
    return {
        "names": {
            "subject": subject,
            "level": level,
            "sampling": (
                PLAN.config.measured.draw if subject in PLAN.scans else "none" if level == NOISE_FREE else "poisson"
            ),
        },
        "references": {kind: reference_image(subject, kind) for kind in PLAN.references(subject)},
        "regions": of_subject(subject, "regions"),
        "images": [[label, [image(subject, level, number, label) for number in numbers]] for label in labels],
        "made_from": {label: PLAN.methods[label].reconstructions[0] for label in labels if label in PLAN.methods},
    }


def score_case(w):
    return scoring(w.subject, w.level, [label for label in PLAN.labels(w.subject, w.level) if not PLAN.is_trial(label)])


def iterates_case(w):
    files = [image(w.subject, w.level, n, w.label, ".iterates.nii.gz") for n in PLAN.realisations(w.subject, w.level)]
    return scoring(w.subject, w.level, []) | {"images": [[w.label, files]]}


def trial_cases(w):
    return [
        scoring(subject, w.level, [])
        | {
            "realisations": [
                denoise_inputs(SimpleNamespace(subject=subject, level=w.level, realisation=number, label=w.label))
                for number in PLAN.realisations(subject, w.level)
            ]
        }
        for subject in PLAN.test_subjects[w.level, w.label]
    ]


def score_tables(swept):
    """The parts of the table of sweeps, or of the main one."""
    trials = [
        TRIAL.format(level=level, label=label)
        for level, label in PLAN.test_subjects
        if PLAN.is_trial(label) and bool(PLAN.denoisers[label].sweep) == swept
    ]
    cases = [{"subject": subject, "level": level} for subject in PLAN.scored for level in PLAN.sampled_levels(subject)]
    if not swept:
        return [SCORES.format(**case) for case in cases] + trials
    return trials + [ITERATE_SCORES.format(**case, label=label) for case in cases for label in PLAN.iterated(**case)]


def figure_inputs(w):
    files = {"images": [image(w.subject, w.level, 1, label) for label in PLAN.labels(w.subject, w.level)]}
    if PLAN.has_mr(w.subject):
        files["mr"] = of_subject(w.subject, "mr")
    if w.level in PLAN.sampled_levels(w.subject):
        files["reference"] = reference_image(w.subject, PLAN.references(w.subject)[0])
        files["regions"] = of_subject(w.subject, "regions")
        files["scores"] = [SCORES.format(subject=w.subject, level=w.level)] + [
            TRIAL.format(level=w.level, label=label)
            for label in PLAN.labels(w.subject, w.level)
            if PLAN.is_trial(label)
        ]
    return files


rule score:
    input:
        lambda w: files_in(score_case(w)),
    output:
        SCORES,
    log:
        LOG + "score/{subject}/{level}.log",
    resources:
        **NEEDS.of("score"),
    params:
        settings=lambda w: settings("score", **score_case(w)),
    script:
        "../scripts/score.py"


use rule score as score_iterates with:
    input:
        lambda w: files_in(iterates_case(w)),
    output:
        ITERATE_SCORES,
    log:
        LOG + "score/{subject}/{level}/{label}.log",
    params:
        settings=lambda w: settings("score", **iterates_case(w)),


rule trial:
    input:
        lambda w: files_in(trial_cases(w)),
    output:
        TRIAL,
    log:
        LOG + "trial/{level}/{label}.log",
    threads: NEEDS.threads("trial")
    resources:
        **NEEDS.of("trial"),
    params:
        settings=lambda w: settings(
            "trial",
            method=PLAN.denoisers[w.label].spec,
            files=PLAN.model_fingerprints.get(w.label),
            sweep=PLAN.denoisers[w.label].sweep,
            swept=PLAN.denoisers[w.label].swept,
            cases=trial_cases(w),
        ),
    script:
        "../scripts/trial.py"


rule metrics:
    input:
        score_tables(swept=False),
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
        score_tables(swept=True),
    output:
        report(OUT + "/sweeps.csv", caption="../report/sweeps.rst", category="Tables"),
    log:
        LOG + "sweeps.log",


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
