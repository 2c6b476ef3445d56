# shellcheck shell=bash disable=SC2154 # stage.sh sets prefix, stage and kind.
# The part of packing that finds the libraries which programs load, and copies them to lib/.

# The name in lib/ of each file that was copied, by its real path.
declare -A copied
# What a thin archive expects of the installed LibTorch.
left_out=()

# Usage: dynamic_entries FILE TAG_PATTERN
dynamic_entries() {
  "$prefix/bin/readelf" --dynamic "$1" | sed -En "s/.*\(($2)\).*\[(.*)\]$/\2/p"
}

# Usage: search_path FILE
search_path() {
  local path
  path=$(dynamic_entries "$1" 'RPATH|RUNPATH' | tr -d '{}')
  echo "${path//\$ORIGIN/"$(dirname "$1")"}"
}

# Usage: locate_library NAME SEARCH_PATH
locate_library() {
  local folder folders
  IFS=: read -ra folders <<<"$2"
  for folder in "${folders[@]}"; do
    [[ -n $folder && -e $folder/$1 ]] || continue
    echo "$folder/$1"
    return
  done
  return 1
}

# The C library cannot be moved away from its loader, and the driver must match the kernel's.
belongs_to_system() {
  [[ $1 =~ ^(ld-linux-x86-64|lib(c|m|mvec|dl|rt|pthread|util|resolv|cuda|nvidia-ml))\.so\. ]]
}

# conda-forge's LibTorch is installed with oneDNN and OpenMP, and PyPI's with the CUDA runtime.
comes_with_libtorch() {
  [[ $1 =~ ^lib(torch|c10|cudart|nvrtc|mkl) || ($1 =~ ^lib(dnnl|g?omp)\. && -z $other) ]]
}

# Usage: opened_by FILE. Prints the libraries that it opens as it runs, which no header names.
opened_by() {
  local -r folder=$(dirname "$1")
  local files=()
  case ${1##*/} in
    libmkl_core.*) files=("$folder"/libmkl_{,vml_}{def,mc*,avx*,cmpt}.so.*) ;;
    libtorch_cuda.so)
      files=("$folder"/lib{torch_cuda_linalg,caffe2_nvrtc}.so*)
      ;;
    libcudnn.*) files=("$folder"/libcudnn_*.so.*) ;;
    lib*) ;;
    *)
      # A program that reads tables names Arrow's library, which a thin archive leaves out.
      [[ $kind == thin ]] || mapfile -t files < <(
        grep --text --only-matching 'libparquet\.so\.[0-9]\+' "$1" | sort -u | sed "s|^|$prefix/lib/|"
      )
      ;;
  esac
  ((${#files[@]} == 0)) || printf '%s\n' "${files[@]}"
}

# Usage: copy_library FILE. One file under two names must stay one, or it would be loaded twice.
copy_library() {
  local -r real=$(readlink -f "$1") name=${1##*/}
  if [[ -n ${copied[$real]:-} ]]; then
    ln -s "${copied[$real]}" "$stage/lib/$name"
    return
  fi
  copied[$real]=$name
  case $name in
    # These have debugging data. Most others' licences or checksums forbid any change.
    libstdc++.* | libgcc_s.*) "$prefix/bin/llvm-strip" --strip-debug -o "$stage/lib/$name" "$real" ;;
    *) cp --reflink=auto "$real" "$stage/lib/$name" ;;
  esac
}

# Usage: add_libraries PROGRAM... Goes breadth first, as the loader does, so that a program's choice
# of a library holds for all that it loads.
add_libraries() {
  local -A seen
  local queue=("$@") index file path name found files programs_path=
  for file; do programs_path+=:$(search_path "$file"); done
  mkdir -p "$stage/lib"
  for ((index = 0; index < ${#queue[@]}; index++)); do
    file=${queue[index]}
    mapfile -t files < <(opened_by "$file")
    path=$(search_path "$file")$programs_path
    for name in $(dynamic_entries "$file" NEEDED); do
      if [[ -n ${seen[$name]:-} ]] || belongs_to_system "$name"; then continue; fi
      found=$(locate_library "$name" "$path") || die "$file needs $name, which is not in $path."
      files+=("$found")
    done
    for found in "${files[@]}"; do
      name=${found##*/}
      [[ -z ${seen[$name]:-} ]] || continue
      seen[$name]=1
      if [[ $kind == thin ]] && comes_with_libtorch "$name"; then
        [[ $name =~ ^lib(cudart|nvrtc) ]] || left_out+=("$name")
      else
        copy_library "$found"
        queue+=("$found")
      fi
    done
  done
}
