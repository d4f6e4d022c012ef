# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout, and knows where installed tools are.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lanewise
vulkan=$cache/vulkan
pytorch=$cache/pytorch
nanobind=$cache/python/nanobind

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  for package; do
    [[ $(dpkg-query -W -f '${db:Status-Status}' "$package" 2>/dev/null) == installed* ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}"
  "${as_root[@]}" apt-get update -qq
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive \
    apt-get install -y -qq --no-install-recommends "${missing[@]}"
}

# Configures build/ with the given flags, and with the Python module where nanobind is installed.
configure() {
  if [[ -d $nanobind ]]; then
    set -- "$@" -DPython_EXECUTABLE=/usr/bin/python3 -Dnanobind_ROOT="$nanobind"
  fi
  cmake -S . -B build -G Ninja "$@"
}

# Makes $pytorch/bin/python a Python that can run examples/pytorch and test/pytorch.
install_pytorch() {
  [[ -f $pytorch/complete && -x $pytorch/bin/pytest ]] && return
  echo "Installing PyTorch and torch-mlir in $pytorch"
  if [[ -x $pytorch/bin/pip ]]; then
    : # Only packages are missing.
  elif command -v micromamba >/dev/null; then
    # A build for the CPU alone. PyPI's brings gigabytes of CUDA.
    micromamba create -q -y -p "$pytorch" --override-channels -c conda-forge \
      python=3.11 'pytorch=2.13=cpu_generic*' torchvision pip
  else
    install_packages python3-venv
    /usr/bin/python3 -m venv "$pytorch"
  fi
  "$pytorch/bin/pip" install -q 'torch==2.13.*' torch-mlir==20261001 timm==1.0.32 \
    transformers==5.27.1 pytest==8.4.2
  # Only for its sample pictures.
  "$pytorch/bin/pip" install -q --no-deps scikit-image==0.26.0
  touch "$pytorch/complete"
}

wants_conda_lavapipe() { [[ ${LANEWISE_LAVAPIPE:-} != debian ]]; }
has_conda_lavapipe() { compgen -G "$vulkan/share/vulkan/icd.d/lvp_icd*.json" >/dev/null; }

# Selects conda-forge's lavapipe, unless there is a GPU or the caller has chosen a driver.
select_driver() {
  if [[ -z ${VK_DRIVER_FILES:-} ]] && wants_conda_lavapipe && has_conda_lavapipe &&
    [[ $(build/bin/lanewise devices --json) != *' GPU"'* ]]; then
    VK_DRIVER_FILES=$(echo "$vulkan"/share/vulkan/icd.d/lvp_icd*.json)
    export VK_DRIVER_FILES
  fi
}
