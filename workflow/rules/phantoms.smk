# Simulated heads and their scans.


ANATOMY = PLAN.config.phantoms.anatomy
SCANNER = PLAN.config.phantoms.scanner and PLAN.config.phantoms.scanner.model_dump()


def head_of(w):
    """The file is not watched: the cache is no part of the study, and the set never changes."""
    return [] if ANATOMY == "mni152" else ancient(PLAN.head_file(w.subject))


if ANATOMY != "mni152" and (PLAN.config.heads is None or is_address(PLAN.config.heads)):
    HEAD_NUMBERS = {PLAN.head_file(name).name: PLAN.head(name) for split in HEADS for name in PLAN.phantoms(split)}

    # Compute nodes often have no internet.
    localrules:
        download,

    rule download:
        output:
            cache_folder() / "{file}",
        log:
            LOG + "download/{file}.log",
        wildcard_constraints:
            file=one_of(map(re.escape, HEAD_NUMBERS)),
        params:
            settings=lambda w: json.dumps({"anatomy": ANATOMY, "number": HEAD_NUMBERS[w.file]}),
        script:
            "../scripts/download.py"


rule phantom:
    input:
        head_of,
    output:
        truth=FILES.subject + "truth.nii.gz",
        mr=FILES.subject + "mr.nii.gz",
        mu=FILES.subject + "mu.nii.gz",
        regions=FILES.subject + "regions.nii.gz",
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
            anatomy=ANATOMY,
            head=None if ANATOMY == "mni152" else PLAN.head(w.subject),
            scanner=SCANNER,
            tracer=PLAN.config.phantoms.tracer,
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
        FILES.counts,
    log:
        LOG + "simulate/{subject}/{level}/{realisation}.log",
    wildcard_constraints:
        subject=PHANTOM,
        level=UNSPLIT,
    threads: NEEDS.threads("simulate")
    resources:
        **NEEDS.of("simulate"),
    params:
        settings=lambda w: settings(
            "simulate",
            seed=PLAN.seed("simulate", w.subject, w.level, w.realisation),
            scanner=SCANNER,
            counts=PLAN.counts(w.subject, w.level),
            reduce="time" if w.level == REFERENCE else PLAN.config.phantoms.reduce,
        ),
    script:
        "../scripts/simulate.py"


rule noise_free:
    input:
        rules.phantom.output.truth,
    output:
        **with_sidecar(FILES.shared_image),
    log:
        LOG + "noise_free/{subject}/{level}/{realisation}/{label}.log",
    wildcard_constraints:
        subject=PHANTOM,
        level=NOISE_FREE,
        label=one_of(STANDARD),
    resources:
        **NEEDS.of("noise_free"),
    params:
        settings=lambda w: settings(
            "noise_free", iterations=PLAN.config.phantoms.noise_free_iterations if w.label == "psf" else 0
        ),
    script:
        "../scripts/noise_free.py"


rule varied:
    input:
        head_of,
    output:
        **{
            name: expand(FILES.varied, name=name, place=range(1, VARIED_BATCH + 1), allow_missing=True)
            for name in VARIED_NAMES
        },
    log:
        LOG + "varied/{subject}/{batch}.log",
    wildcard_constraints:
        subject=PHANTOM,
    threads: NEEDS.threads("varied")
    resources:
        **NEEDS.of("varied"),
    params:
        settings=lambda w: settings(
            "varied",
            seed=PLAN.seed("varied", w.subject, w.batch),
            anatomy=ANATOMY,
            head=None if ANATOMY == "mni152" else PLAN.head(w.subject),
        ),
    script:
        "../scripts/varied.py"
