// A Detector that runs Delphes in this process, so that no HepMC is written.
#pragma once

#include "ExRootAnalysis/ExRootConfReader.h"
#include "ExRootAnalysis/ExRootTreeBranch.h"
#include "ExRootAnalysis/ExRootTreeWriter.h"
#include "TFile.h"
#include "TObjArray.h"
#include "TROOT.h"
#include "TTree.h"
#include "classes/DelphesClasses.h"
#include "classes/DelphesFactory.h"
#include "modules/Delphes.h"
#include "plan.h"

class Detector {
 public:
  Detector(const char *cardPath, const char *outputPath, const std::string &seed, const Plan &plan)
      : plan(plan), outputFile(outputPath, "CREATE"), treeWriter(&outputFile, "Delphes"), delphes("Delphes") {
    gROOT->SetBatch();
    if (outputFile.IsZombie()) throw std::runtime_error(std::string("cannot create ") + outputPath);
    std::ofstream("seeded.tcl") << "set RandomSeed " << seed << "\n" << std::ifstream(cardPath).rdbuf();
    eventBranch = treeWriter.NewBranch("Event", HepMCEvent::Class());
    cardReader.ReadFile("seeded.tcl");
    delphes.SetConfReader(&cardReader);
    delphes.SetTreeWriter(&treeWriter);
    allParticles = delphes.ExportArray("allParticles");
    stableParticles = delphes.ExportArray("stableParticles");
    partons = delphes.ExportArray("partons");
    delphes.InitTask();
    disableUnstoredLeaves();
    treeWriter.GetTree()->Branch("KeepProbability", &keepProbability);
    treeWriter.GetTree()->Branch("PartonWeight", &partonWeight);
  }

  void processEvent(const Pythia8::Event &event, const ShowerRecord &shower) {
    treeWriter.Clear();
    delphes.Clear();
    auto *entry = static_cast<HepMCEvent *>(eventBranch->NewEntry());
    entry->Number = shower.eventIndex;
    entry->Weight = shower.weight;
    keepProbability = shower.keepProbability;
    partonWeight = shower.partonWeight;
    for (int i = 1; i < event.size(); ++i) addCandidate(event[i]);
    delphes.ProcessTask();
    treeWriter.Fill();
  }

  void closeOutput() {
    delphes.FinishTask();
    treeWriter.Write();
    if (outputFile.TestBit(TFile::kWriteError))
      throw std::runtime_error("cannot write the output file; is the disk full?");
    outputFile.Close();
  }

 private:
  const Plan &plan;
  float keepProbability, partonWeight;
  TFile outputFile;
  ExRootTreeWriter treeWriter;
  ExRootConfReader cardReader;
  Delphes delphes;
  ExRootTreeBranch *eventBranch;
  TObjArray *allParticles, *stableParticles, *partons;

  void disableUnstoredLeaves() {
    if (plan.storedLeaves.empty()) return;
    for (TObject *branch : *treeWriter.GetTree()->GetListOfBranches()) {
      for (TObject *leaf : *static_cast<TBranch *>(branch)->GetListOfBranches()) {
        const std::string name = leaf->GetName();
        if (!plan.storedLeaves.count(name.substr(name.find('.') + 1))) leaf->SetBit(kDoNotProcess);
      }
    }
  }

  void addCandidate(const Pythia8::Particle &particle) {
    const bool isStable = plan.isStable(particle);
    const bool isParton = plan.isParton(particle);
    if (!(plan.needsFullRecord || isStable || isParton)) return;
    Candidate *candidate = delphes.GetFactory()->NewCandidate();
    candidate->PID = particle.id();
    candidate->Status = isStable ? 1 : particle.statusHepMC();
    candidate->Charge = int(particle.charge());
    candidate->Mass = particle.m();
    candidate->Momentum.SetPxPyPzE(particle.px(), particle.py(), particle.pz(), particle.e());
    candidate->Position.SetXYZT(particle.xProd(), particle.yProd(), particle.zProd(), particle.tProd());
    if (plan.needsFullRecord) {
      candidate->M1 = particle.mother1() - 1;
      candidate->M2 = particle.mother2() - 1;
      candidate->D1 = particle.daughter1() - 1;
      candidate->D2 = particle.daughter2() - 1;
      allParticles->Add(candidate);
    }
    if (isStable) stableParticles->Add(candidate);
    if (isParton) partons->Add(candidate);
  }
};
