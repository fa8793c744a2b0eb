# The HTML report.

TABLES = {"metrics": score_tables(swept=False), "sweeps": score_tables(swept=True), "robustness": PROBES}
MOST_SCANS_SHOWN = 6  # slice by slice, besides the examples; each adds about a megabyte


def view_of(subject, level):
    scored = level in PLAN.sampled_levels(subject)
    numbers = PLAN.realisations(subject, level)
    return {
        "subject": subject,
        "level": level,
        "images": [
            [label, [image(subject, level, n, label) for n in numbers]] for label in PLAN.labels(subject, level)
        ],
        "reference": reference_image(subject, PLAN.references(subject)[0]) if scored else None,
        "regions": of_subject(subject, "regions") if scored else None,
        "mr": of_subject(subject, "mr") if PLAN.has_mr(subject) else None,
    }


def summary_of(subject, level):
    return {
        "subject": subject,
        "pet": image(subject, level, 1, "plain"),
        "counts": COUNTS.format(subject=subject, level=level, realisation=1),
        "mr": of_subject(subject, "mr") if PLAN.has_mr(subject) else None,
    }


def report_parts():
    unscored = [subject for subject in PLAN.denoised if subject not in PLAN.scored][:MOST_SCANS_SHOWN]
    phantom = [(name, level) for name in PLAN.phantoms("test")[:1] for level in PLAN.config.phantoms.counts[:1]]
    return {
        "views": [view_of(subject, level) for subject in PLAN.examples for level in PLAN.sampled_levels(subject)]
        + [view_of(subject, REALIGNED if REALIGNED in PLAN.whole_levels(subject) else FULL) for subject in unscored],
        "scans": [summary_of(*case) for case in [*((subject, FULL) for subject in PLAN.scans), *phantom]],
        "models": [[f"{m.label}{m.variant}, {m.level}", MODEL.format(**m._asdict())] for m in models_used()],
        "tables": {name: f"{OUT}/{name}.csv" for name, parts in TABLES.items() if parts},
    }


rule report:
    input:
        lambda w: files_in(report_parts()),
    output:
        report(OUT + "/report.html", caption="../report/report.rst", category="Report"),
    log:
        LOG + "report.log",
    resources:
        **NEEDS.of("report"),
    params:
        settings=lambda w: settings(
            "report",
            config=PLAN.resolved_config(),
            design=PLAN.design(),
            entries={label: entry.model_dump(exclude={"model"}) for label, entry in PLAN.denoisers.items()},
            **report_parts(),
        ),
    script:
        "../scripts/report.py"
