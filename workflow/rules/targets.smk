# What a run makes.


def unshown(subject, level):
    return [] if level in (NOISE_FREE, REALIGNED) else PLAN.reconstructed(subject, activity=False)


def saved_images():
    """Wildcards of every image that the study is run for."""
    for subject in [*PLAN.phantoms("test"), *PLAN.scans]:
        for level in PLAN.whole_levels(subject) + PLAN.sampled_levels(subject):
            for number in PLAN.realisations(subject, level):
                for label in PLAN.labels(subject, level) + unshown(subject, level):
                    yield SimpleNamespace(subject=subject, level=level, realisation=number, label=label)


def models_used():
    cases = {(w.subject, w.level, w.label) for w in saved_images() if w.label in PLAN.compared}
    cases |= {
        (subject, level, label) for (level, label), subjects in PLAN.test_subjects.items() for subject in subjects
    }
    return sorted({PLAN.model(*case) for case in cases if PLAN.learns(case[2])})


def final_targets():
    """The results, and every file on the way to them.

    Snakemake does not remake a missing intermediate file. If a job that was to replace one is killed, it would
    otherwise count the stale files made from the old one as done.
    """
    targets = {OUT + "/settings.json", OUT + "/report.html", *files_in(report_parts())}
    targets |= {part for parts in TABLES.values() for part in parts}
    targets |= {DERIVATIVE} if DERIVED else set()
    for w in saved_images():
        targets.add(image(w.subject, w.level, w.realisation, w.label))
        if w.label in PLAN.iterated(w.subject, w.level):
            targets.add(image(w.subject, w.level, w.realisation, w.label, ".iterates.nii.gz"))
        if w.label in PLAN.compared and PLAN.compared[w.label].uncertainty:
            targets.add(image(w.subject, w.level, w.realisation, w.label, ".uncertainty.nii.gz"))
    for subject in PLAN.denoised:
        for level in set(PLAN.whole_levels(subject) + PLAN.sampled_levels(subject)) - {FRAMES}:
            targets |= set(files_in(figure_inputs(SimpleNamespace(subject=subject, level=level))))
            if PLAN.keeps_images(subject):
                targets.add(FILES.figure.format(subject=subject, level=level))
        if subject in PLAN.scored:
            targets |= {reference_image(subject, kind) for kind in PLAN.references(subject)}
    for model in models_used():
        targets |= {FILES.model.format(**model._asdict()), *files_in(examples(model))}
    uncounted = one_of([*FRAMED, NOISE_FREE])
    reconstructed = re.compile(re.escape(SHARED) + rf"/images/([^/]+)/(?!{uncounted})([^/]+)/(\d+)/")
    for found in filter(None, map(reconstructed.match, list(targets))):
        targets.add(FILES.counts.format(subject=found[1], level=found[2], realisation=found[3]))
    return sorted(targets)
