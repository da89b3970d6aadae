"""Seeds for the demanglers."""


def demangle_seeds():
    yield b"_Z4spinITkSt8integrallET_S0_.cold@plt"
    yield b"_Z6sfinaeIlTnNSt9enable_ifIXsr3stdE13is_integral_vIT_EEiE4typeELi0EES1_S1_"
    yield b"_Z1fITnDaLi0EJicEEvDp1AIT0_EDTsZT0_E"
    yield b"_ZZ4mainENKUlT_E_clITnDaLi1EiEEDaS_Q5SmallIS_E"
    yield b"_ZN1AcvT_IiTnDaLi0EEEv"
    yield b"_ZN1r9gr$uf6$$e17hd475706fe254d14aE"
    yield b"_RNvCs1234_4main4work"
