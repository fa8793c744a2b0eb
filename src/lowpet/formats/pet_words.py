"""The words that may pass from another program's header, since they describe a scan and not a person."""

_WORDS = """
a and at based by for from in no none not of on or per the to using with without unknown
siemens healthineers healthcare philips general electric medical systems system solutions united imaging canon toshiba
neusoft mediso bruker shimadzu hitachi hamamatsu mindray minfound molecubes milabs sedecal raycan positrigo oncovision
sofie inviscan trifoil concorde microsystems cubresa synchropet
biograph vision quadra edge horizon flow trinion true truex truev point hirez sensation somaris emotion ecat exact
accel hrrt high resolution research tomograph discovery signa advance omni legend optima gemini ingenuity vereos
allegro big bore astonish explorer neuro panorama cartesion prime celesteion aquiduo inveon focus micro nano scan
albira cube scanner model digital ready elite plus pet petct petmr ct mr ac mri mmr mct
aml osem mlem mapem psf tof fbp fore ramla drama bsrem blob list mode listmode sinogram histogram static dynamic gated
whole body brain head ordered subset subsets expectation maximization maximisation ordinary poisson maximum likelihood
filtered back projection backprojection reprojection iterative iteration iterations reconstruction recon bayesian
penalized penalised regularized regularised clear qclear qcfx qchd vpfx vpfxs vphd vphds vue sharp hyper spread
function time flight molar motion relaxation lambda beta lower upper threshold zoom matrix size width cutoff order
gauss gaussian hann hanning hamming ramp shepp logan butterworth parzen metz filter post pass all allpass standard
smooth smoothing axial transaxial light heavy fwhm kernel xyz boxcar median
attenuation correction corrected measured calculated segmented segmentation transmission emission map umap mumap dixon
ute zte mrac ctac mlaa atlas pseudo resolute deep learning bone low dose derived source rod uniform chang scatter
start admin bolus infusion injection intravenous oral inhalation constant continuous single daily before after
fdg fdopa dopa psma fapi dota dotatate dotatoc dotanoc fmiso dasb cimbi pib ucb way water fluoride sodium chloride
hydrochloride acid carbon nitrogen oxygen fluorine copper gallium germanium rubidium zirconium iodine
fluorodeoxyglucose glucose pittsburgh compound saline placebo isoflurane sevoflurane propofol ketamine
chest thorax abdomen pelvis heart neck lung liver prostate wholebody phantom version extremity skull spine breast
kidney bladder colon pancreas thyroid limb leg arm knee hip torso headneck chestabdomen abdomenpelvis chestabdpelvis
lbmjames lbmjanma suv suvr suvbw suvlbm suvbsa bq kbq mbq gbq mci uci nci
also any are but each either every following followed has into its more non off only other over same see than that
then this through under until use used via was were when which while within yes one two three four five six ten first
second third half full twice once prior during immediately approximately about total partial default custom vendor
manufacturer software console offline online internal external house clinical routine normal simple syngo esoft tool
tools toolbox stir sirf castor niftypet lowpet keepnet pmod spm fsl freesurfer matlab python release build hires hd
ultra fast slow quick short truepoint truefid precision duo pro prisma magnetom trio skyra verio neurolf pennpet
quantum nanoscan smart auto umi upmr dmi dst dste inc ltd corp corporation gmbh cti cps ieee tmi jnm phys med biol
nucl mol eur trans journal doi rdp relative difference quadratic bowsher huber variation kernelised kem osl opl oposem
ssrb rebin rebinning fourier algorithm algebraic analytic analytical direct linear nonlinear bilinear trilinear
piecewise row action block sequential step update converge minimum posteriori penalty regularization strength weight
weighted factor gamma alpha sigma delta epsilon number numerical level type kind option parameter value unit setting
method energy window discriminator lld uld coincidence timing span ring mash radial angular transverse plane slice
pixel voxel field view fov diameter radius length thickness spacing offset frequency nyquist bin bed overlap table
couch coil hardware frame duration rate count prompt random delayed dead deadtime normalization decay activity
radioactivity concentration intensity arbitrary deviation percent ratio scale scaling scaled recovery modeling
modelling modeled modelled estimate simulation simulated convolution subtraction tail fit fitting absolute smoothed
filtering unfiltered postfilter prefilter lowpass highpass sharpen mean average sum summed denoised denoising neural
network net unet image data file volume series sequence acquisition acquired mapping template tissue soft air fat
lungs class compartment segment contour ellipse outline density electron coefficient hounsfield conversion converted
convert correct uncorrected applied apply computed tomography magnetic resonance ultrashort zero echo caipi caipirinha
vibe mprage lava flex synthetic generated registered aligned resampled rotating line pin blank cold hot ldct pct sct
nac caesium cesium cobalt singles free breathing breath hold respiratory cardiac gating shoot supine prone feet region
area legs arms shoulder aorta bowel stomach spleen inject injected infuse infused administered manual automatic
automated pump syringe hand push flush intra venous arterial intraarterial intraperitoneal subcutaneous intramuscular
intranasal vein orally inhaled tablet capsule drink solution drug challenge blocking baseline pretreatment loading
maintenance repeated weekly day days hour hours minute minutes min sec msec seconds week morning evening awake
anaesthesia anesthesia anaesthetized anesthetized sedation local gas xylazine medetomidine midazolam urethane
halothane mole mmol umol nmol pmol fmol gram grams microgram milligram nanogram kilogram micromole nanomole liter
litre milliliter millilitre millimeter millimetre mcg kev mev kvp cpm kcps becquerel megabecquerel curie millicurie
dalton unitless dimensionless hertz rad ppm citrate acetate ammonia choline methionine tyrosine thymidine flumazenil
raclopride fallypride flutemetamol florbetapir florbetaben flortaucipir fluciclovine fluoro deoxy deoxyglucose
fluorodopa ethyl methyl monoxide dioxide sulfate sulphate phosphate tartrate maleate citalopram amphetamine
methylphenidate labeled labelled tracer scandium yttrium bromine manganese terbium lutetium technetium indium
potassium rest resting state task eyes open closed
"""
WORDS = frozenset(_WORDS.split())
