# What the methods paragraph can cite.
Aubert-Broche et al. 2006:
  'Twenty new digital brain phantoms for creation of validation image data bases. IEEE Trans. Med. Imaging 25'
Beck and Teboulle 2009:
  'Fast gradient-based algorithms for constrained total variation image denoising and deblurring problems. IEEE Trans. Image Process. 18'
Billot et al. 2023:
  'SynthSeg: segmentation of brain MRI scans of any contrast and resolution without retraining. Med. Image Anal. 86'
Buades et al. 2005:
  'A non-local algorithm for image denoising. IEEE CVPR'
Chen et al. 2019:
  'Ultra-low-dose 18F-florbetaben amyloid PET imaging using deep learning with multi-contrast MRI inputs. Radiology 290'
da Costa-Luis 2021:
  "Post-reconstruction image denoising and artefact removal for low count positron emission tomography. PhD thesis, King's College London"
da Costa-Luis and Reader 2021:
  'Micro-networks for robust MR-guided low count PET imaging. IEEE Trans. Radiat. Plasma Med. Sci. 5'
Defrise et al. 1997:
  'Exact and approximate rebinning algorithms for 3-D PET data. IEEE Trans. Med. Imaging 16'
Fonov et al. 2011:
  'Unbiased average age-appropriate atlases for pediatric studies. NeuroImage 54'
Hudson and Larkin 1994:
  'Accelerated image reconstruction using ordered subsets of projection data. IEEE Trans. Med. Imaging 13'
Kaplan and Zhu 2018:
  'Full-dose PET image estimation from low-dose PET image using deep learning: a pilot study. J. Digit. Imaging'
Lucy 1974:
  'An iterative technique for the rectification of observed distributions. Astron. J. 79'
Matej et al. 2009:
  'Efficient 3-D TOF PET reconstruction using view-grouped histo-images: DIRECT - direct image reconstruction for TOF. IEEE Trans. Med. Imaging 28'
Richardson 1972:
  'Bayesian-based iterative method of image restoration. J. Opt. Soc. Am. 62'
Rudin et al. 1992:
  'Nonlinear total variation based noise removal algorithms. Physica D 60'
Schwab et al. 2019:
  'Deep null space learning for inverse problems: convergence analysis and rates. Inverse Problems 35'
Shepp and Vardi 1982:
  'Maximum likelihood reconstruction for emission tomography. IEEE Trans. Med. Imaging 1'
Wang et al. 2019:
  '3D auto-context-based locality adaptive multi-modality GANs for PET synthesis. IEEE Trans. Med. Imaging 38'
Xu et al. 2020:
  'Ultra-low-dose 18F-FDG brain PET/MR denoising using deep learning and multi-contrast information. SPIE Medical Imaging'
Adler and Oktem 2018:
  'Learned primal-dual reconstruction. IEEE Trans. Med. Imaging 37'
Bowsher et al. 2004:
  'Utilizing MRI information to estimate F18-FDG distributions in rat flank tumors. IEEE Nuclear Science Symposium'
Corda-D'Incan et al. 2021:
  'Memory-efficient training for fully unrolled deep learned PET image reconstruction with iteration-dependent targets. IEEE Trans. Radiat. Plasma Med. Sci.'
De Pierro 1995:
  'A modified expectation maximization algorithm for penalized likelihood estimation in emission tomography. IEEE Trans. Med. Imaging 14'
Gong et al. 2019a:
  'PET image reconstruction using deep image prior. IEEE Trans. Med. Imaging 38'
Gong et al. 2019b:
  'MAPEM-Net: an unrolled neural network for fully 3D PET image reconstruction. Fully 3D, Proc. SPIE 11072'
Haggstrom et al. 2019:
  'DeepPET: a deep encoder-decoder network for directly solving the PET image reconstruction inverse problem. Med. Image Anal. 54'
Hu and Liu 2022:
  'TransEM: residual Swin-transformer based regularized PET image reconstruction. MICCAI'
Hu et al. 2021:
  'DPIR-Net: direct PET image reconstruction based on the Wasserstein generative adversarial network. IEEE Trans. Radiat. Plasma Med. Sci. 5'
Li et al. 2019:
  'Learning to reconstruct computed tomography images directly from sinogram data under a variety of data acquisition conditions. IEEE Trans. Med. Imaging 38'
Lim et al. 2020:
  'Improved low-count quantitative PET reconstruction with an iterative neural network. IEEE Trans. Med. Imaging 39'
Mehranian and Reader 2020:
  'Model-based deep learning PET image reconstruction using forward-backward splitting expectation-maximization. IEEE Trans. Radiat. Plasma Med. Sci. 5'
Schramm et al. 2021:
  'Approximating anatomically-guided PET reconstruction in image space using a convolutional neural network. NeuroImage 224'
Ulyanov et al. 2018:
  'Deep image prior. IEEE CVPR'
Wang and Qi 2015:
  'PET image reconstruction using kernel method. IEEE Trans. Med. Imaging 34'
Whiteley et al. 2020:
  'DirectPET: full-size neural network PET reconstruction from sinogram data. J. Med. Imaging 7'
Whiteley et al. 2021:
  'FastPET: near real-time reconstruction of PET histo-image data using a neural network. IEEE Trans. Radiat. Plasma Med. Sci. 5'
Zhu et al. 2018:
  'Image reconstruction by domain-transform manifold learning. Nature 555'
Byrne 1998:
  'Iterative algorithms for deblurring and deconvolution with constraints. Inverse Problems 14'
Snyder and Miller 1985:
  'The use of sieves to stabilize images produced with the EM algorithm for emission tomography. IEEE Trans. Nucl. Sci. 32'
Van Slambrouck et al. 2015:
  'Bias reduction for low-statistics PET: maximum likelihood reconstruction with a modified Poisson distribution. IEEE Trans. Med. Imaging 34'
