//! The names of flags and of their items, as lists with blanks between the names.

/// Flags that take no value and have an effect. This list serves for suggestions only.
pub const PLAIN: &str = "-O0 -O1 -O2 -O3 -O4 -Ofast -fast -fastsse -Mpreprocess -cpp -Mfree -Mfreeform -Mfixed \
    -Mextend -Mdlines -Mbackslash -Mnobackslash -Mstandard -r8 -r4 -i8 -i4 -Mfma -Mnofma -Kieee -Msave -Mnosave \
    -Mrecursive -byteswapio -Mbyteswapio -Mbounds -Mnobounds -Mnoopenmp -Munroll -Mnounroll";

/// Flags whose value may be the next word.
pub const BEFORE_A_VALUE: &str = "-D -U -I -J -L -l -R -o -isystem -module -rpath -tp -Xlinker";

/// Flags that take `=item,item`.
pub const BEFORE_A_LIST: &str = "-gpu -cuda -Mcuda -cudalib -Mcudalib -ta -acc -mp -stdpar -mcmodel -Ktrap -Minfo -Mneginfo -Minform -Mallocatable -target";

/// Flags, up to any `=`, that ask for what cufo does anyway, or that concern only speed, debugging, reports or
/// the kind of file that is made.
pub const NO_EFFECT: &str = "-c -shared -dynamic -static -static-nvidia -Bstatic -Bstatic_pgi -Bdynamic -fPIC -fpic \
    -fPIE -KPIC -Kpic -m64 -pthread -rdynamic -Mnorpath -c++libs -pgc++libs -pgcpplibs -fortranlibs \
    -cudaforlibs -Mdefaultunit -Mnodefaultunit -Mcray -pgf90libs -pgf77libs -acclibs -nvmalloc -nonvmalloc -s \
    -g -g0 -g1 -g2 -g3 -gopt -pg -traceback -notraceback -Mframe -Mnoframe -Meh_frame -Mnoeh_frame -Mdwarf2 -Mdwarf3 \
    -Mnodwarf -Mprof -Minstrument -Mchkptr -Mchkstk -Mchkfpstk \
    -v -w -silent -Wall -Wextra -Werror -pedantic -Mlist -Mnolist -Manno -Mkeepasm -Mdclchk -Mnodclchk -noswitcherror \
    -march -mtune -mcpu -mavx -mavx2 -mfma -Mllvm -Mnollvm -Mvect -Mnovect -Minline -Mnoinline \
    -Mautoinline -Mnoautoinline -Mipa -Mnoipa -Mconcur -Mlre -Mnolre -Mpre -Mnopre -Midiom -Mnoidiom -Mprefetch \
    -Mnoprefetch -Msmart -Mnosmart -Msmartalloc -Mscalarsse -Mnontemporal -Mmovnt -Mdse -Mdepchk -Mnodepchk \
    -Mcache_align -Mdalign -Mnodalign -Mfunc32 -Mcontiguous -Mlarge_arrays -Mnolarge_arrays -Mlfs -Mstack_arrays \
    -Mnostack_arrays -Mreentrant -Miomutex -Mnoiomutex -Mnosgimp -Munixlogical -Mnoupcase -Mnosecond_underscore \
    -Mfprelaxed -Mnofprelaxed -Mfpapprox -Mnofpapprox -Mflushz -Mnoflushz -Mdaz -Mnodaz -Knoieee -Mnouniform -Muniform";

/// Flags, up to any `=`, that change what a program means or is, in a way that cufo lacks.
pub const UNSUPPORTED: &str = "-i2 -Mnoi4 -Mr8intrinsics -Mupcase -Monetrip -Msecond_underscore -Mnomain \
    -Mdollar -Mmpi -Mscalapack -Mmkl -Minit-real -Minit-integer -Minit-local-zero -m32 -pc -E -F -S -M -Mcpp";

/// The linker's options that change what a name refers to.
pub const UNSUPPORTED_BY_LINKER: &str = "wrap defsym script T entry e";

/// Flags of gfortran and Intel's compiler, with the flag of nvfortran that does the same.
pub const OF_OTHER_COMPILERS: &[(&str, &str)] = &[
    ("-fdefault-real-8 -freal-4-real-8 -autodouble", "-r8"),
    ("-fdefault-integer-8", "-i8"),
    ("-ffree-form -free -FR", "-Mfree"),
    ("-ffixed-form -fixed -FI", "-Mfixed"),
    ("-ffixed-line-length-132 -ffixed-line-length-none -extend-source -132", "-Mextend"),
    ("-fpp", "-Mpreprocess"),
    ("-fcheck=bounds -fcheck=all -fbounds-check -CB", "-Mbounds"),
    ("-fno-automatic -save", "-Msave"),
    ("-fconvert=swap -fconvert=big-endian", "-byteswapio"),
    ("-ffast-math -use_fast_math", "-gpu=fastmath"),
    ("-fopenacc", "-acc"),
    ("-qopenmp -openmp", "-mp"),
    ("-fbacktrace", "-traceback"),
];

pub const ACC: &str = "gpu host multicore autopar noautopar required norequired routineseq noroutineseq routinepar \
    strict verystrict sync wait nowait legacy";

pub const MP: &str = "gpu multicore align noalign allcores bind numa nonuma ompt autopar noautopar";

pub const TRAPS: &str = "fp inv denorm divz ovf unf inexact align none";

pub const REPORTS: &str = "all acc accel ccff concur ftn hpf inline intensity ipa loop lre mp opt par pfo stat stdpar \
    time unified vec vect autoinline";

pub const CUDA_LIBRARIES: &str = "cublas cublasmp cufft cufftmp cufftw cupti curand cusolver cusolvermp cusparse \
    cutensor nccl nvblas nvlamath nvshmem nvtx nvtx3";

pub fn lists(names: &str, name: &str) -> bool {
    names.split(' ').any(|listed| listed == name)
}

pub fn all<'l>(lists: &'l [&'static str]) -> impl Iterator<Item = &'static str> + 'l {
    lists.iter().flat_map(|names| names.split(' '))
}
