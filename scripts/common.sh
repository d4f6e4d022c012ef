# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout, and knows where installed tools are.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lanewise
vulkan=$cache/vulkan
pytorch=$cache/pytorch${LANEWISE_PYTORCH:+-$LANEWISE_PYTORCH}
torch_mlir=$cache/torch-mlir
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

# Makes $pytorch/bin/python a Python that can run examples/pytorch and test/pytorch. It has the
# oldest PyTorch that Lanewise takes, or with LANEWISE_PYTORCH=newest, PyPI's newest.
install_pytorch() {
  local stamp=$pytorch/installed-3 torch='torch==2.13.*'
  [[ -f $stamp ]] && return
  [[ ${LANEWISE_PYTORCH:-} != newest ]] || torch=torch
  echo "Installing PyTorch in $pytorch"
  if [[ -x $pytorch/bin/pip ]]; then
    : # Only packages are missing.
  elif [[ $torch != torch ]] && command -v micromamba >/dev/null; then
    # A build for the CPU alone. PyPI's brings gigabytes of CUDA.
    micromamba create -q -y -p "$pytorch" --override-channels -c conda-forge \
      python=3.11 'pytorch=2.13=cpu_generic*' torchvision pip
  else
    install_packages python3-venv
    /usr/bin/python3 -m venv "$pytorch"
  fi
  "$pytorch/bin/pip" install -q "$torch" timm==1.0.32 transformers==5.27.1 pytest==8.4.2 \
    peft==0.22.0 expecttest hypothesis
  # Only for its sample pictures.
  "$pytorch/bin/pip" install -q --no-deps scikit-image==0.26.0
  # They would bring another PyTorch.
  "$pytorch/bin/pip" install -q --no-deps triton==3.9.0 liger-kernel==0.8.7
  touch "$stamp"
}

# Lanewise does not need it, so it lies apart: add $torch_mlir to PYTHONPATH to write its files.
install_torch_mlir() {
  install_pytorch
  [[ -d $torch_mlir/torch_mlir ]] ||
    "$pytorch/bin/pip" install -q --no-deps --target "$torch_mlir" torch-mlir==20261001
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
