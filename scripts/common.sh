# shellcheck shell=bash
# Sourced by the other scripts: goes to the checkout, and knows where installed tools are.

cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit

cache=${XDG_CACHE_HOME:-$HOME/.cache}/lanewise
vulkan=$cache/vulkan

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
